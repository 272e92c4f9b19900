// What the fleet's view and a rig's view have in common.

import { h, svg } from "./dom.js";
import { OFFSET, capital, duration, number, sentence, term } from "./format.js";

// Each state has its own word and its own shape, as well as a colour.
const RING = "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8";
const MARKS = {
  changed: ["Changed", "M8 2 1.6 13.5h12.8zM8 6.4v3.2M8 11.6v.1"],
  not_watched: ["Not watched", "M1.2 8C3 4.8 5.3 3.5 8 3.5s5 1.3 6.8 4.5C13 11.2 10.7 12.5 8 12.5S3 11.2 1.2 8M2.5 14l11-12"],
  bad_data: ["Bad data", "M8 1.4 14.6 8 8 14.6 1.4 8zM6.3 6.3l3.4 3.4M9.7 6.3 6.3 9.7"],
  no_data: ["No data", `${RING}M3.7 12.3l8.6-8.6`],
  low_excitation: ["Low excitation", "M1.5 8h3l1.7-2.2 3.6 4.4L11.5 8h3"],
  waiting: ["Waiting", "M4 2h8M4 14h8M5 2c0 5 6 7 6 12M11 2c0 5-6 7-6 12"],
  learning: ["Learning", `${RING}M8 4.7V8l2.3 1.5`],
  healthy: ["Healthy", `${RING}M5.3 8.2l1.9 1.9 3.5-4`],
  unknown: ["Unknown", `${RING}M6.2 6.4a1.8 1.8 0 1 1 2.6 1.6c-.5.3-.8.6-.8 1.1M8 11.3v.1`],
};

export const icon = (state) =>
  svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: MARKS[state][1] }));

export const stateName = (state) => MARKS[state][0];

export const badge = (state, text = stateName(state), severity = null) =>
  h("span.badge", { "data-state": state, "data-severity": severity }, icon(state), text);

/** "Healthy" is a claim about now, which only a daemon that is ready and in contact can make. */
export const shownAs = (condition, isCurrent) => (condition === "healthy" && !isCurrent ? "unknown" : condition);

export function rigBadges({ conditions, alerts }, isCurrent) {
  const severity = alerts.some((each) => each.severity === "critical") && "critical";
  return h("div.badges", {}, conditions.map((each) => badge(shownAs(each, isCurrent), undefined, severity)));
}

/** Whether windows have stopped. They still come when it is a location's baseline that is poor. */
export const hasStopped = ({ alerts }) =>
  alerts.some(({ kind, location }) => kind === "no_data" || (kind === "not_watched" && !location));

/** Why a rig has no verdict just now. */
export function explanation(rig) {
  if (rig.state === "waiting") return h("p.note", {}, "No samples have arrived yet.");
  if (rig.state === "no_data") {
    if (rig.time == null && rig.silent_for == null) return h("p.note", {}, "No samples have ever arrived.");
    const silence = rig.silent_for == null ? "" : `Silent for ${duration(rig.silent_for)}. `;
    return h("p.note", {}, silence, Object.keys(rig.equations).length > 0 && "The equation is its last.");
  }
  if (hasStopped(rig)) return Object.keys(rig.equations).length > 0 && h("p.note", {}, "The equation is its last, and says nothing of the rig now.");
  return [
    rig.reason && h("p.note", {}, sentence(rig.reason)),
    rig.progress < 1 && h("label.note.learning", {},
      h("progress", { value: rig.progress }), `${Math.floor(100 * rig.progress)}% of the baseline learnt`),
  ];
}

export const card = (title, legend, ...content) =>
  h("section.card", { "data-key": title }, h("h2", {}, title), legend && h("p.note.legend", {}, legend), content);

export const figure = (page, key, caption, description, plot) =>
  h("figure", { "data-key": key }, h("figcaption", {}, caption), page.plot(key, description, plot));

/** A quantity's symbol, if it has one, and its meaning. The offset's "1" would read as a number. */
export const label = (symbol, meaning) => h("span.label", {},
  h("span.symbol", {}, symbol && symbol !== OFFSET && term(symbol)), " ", h("span.meaning", {}, capital(meaning)));

export const measured = (fit) =>
  [number(fit.value), " ", fit.std > 0 && h("span.note", {}, `± ${number(fit.std, 2)}`), unitOf(fit)];

/** The unit to follow a fit's number, if that number is in SI. */
export const unitOf = ({ value, si }) => (si && si.unit !== "1" && si.value === value ? `\u00a0${si.unit}` : "");

export const empty = (title, ...text) =>
  h("section.card.empty", {}, h("h1", { tabindex: -1 }, title), text.map((each) => h("p", {}, each)));
