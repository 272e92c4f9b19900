// One rig: its alerts, its equation, and how it came to be so.

import { h } from "./dom.js";
import { capital, change, duration, estimate, inOrder, moment, number, sentences, term, typeset } from "./format.js";
import { equations, explanation, hasStopped, located, rigBadges } from "./parts.js";
import { coefficientPlot, curvePlot, probabilityPlot, signalPlot } from "./plots.js";

const KINDS = {
  coefficient_drift: "A coefficient drifted",
  term_appeared: "A term appeared",
  term_vanished: "A term vanished",
  model_mismatch: "No term explains the change",
  sensor_fault: "Sensor fault",
  no_data: "No data",
  not_watched: "Not watched",
};
const WITHOUT_SAMPLES = ["no_data", "not_watched"];
const AXES = { x: "displacement", v: "velocity" };

/** `page` holds `evidence` (the signals of each opened alert), `isCurrent`, `locked` and `plot`. */
export function rigView(rig, page) {
  const isCalm = (location) => !rig.alerts.some((alert) => alert.location === location);
  const locations = Object.keys(rig.history.terms).sort((a, b) => isCalm(a) - isCalm(b));
  const fitted = Object.keys(rig.equations);
  return [
    h("nav.spread", {},
      h("a.back", { href: "#" }, "← All rigs"),
      rig.time != null && button("Rebaseline…", "rebaseline", page)),
    h("header", { "data-key": `rig ${rig.rig}` },
      h("div.named", {}, h("h1", { tabindex: -1 }, rig.rig), rigBadges(rig, page.isCurrent)),
      h("p.note", {}, [
        rig.time != null && `Last window ${moment(rig.time)}`,
        rig.baseline && `baseline learnt ${moment(rig.baseline.time)}`,
      ].filter(Boolean).join(" · "))),
    rig.access === "read_only" && h("p.note", {},
      "Read-only: to acknowledge or rebaseline from here, set ", h("code", {}, "token"),
      " in the daemon's ", h("code", {}, "[web]"), " table."),
    rig.notice && h("p.card.pending", { "data-key": "notice" }, rig.notice),
    Object.keys(rig.faults).length > 0 && h("section.demo", { "data-key": "demo", "aria-label": "Inject a fault" },
      h("span.note", {}, "This rig is simulated. Try:"),
      Object.entries(rig.faults).map(([fault, label]) => button(label, "fault", page, { "data-fault": fault }))),
    rig.alerts.map((alert) => alertCard(alert, page)),
    card(hasStopped(rig) && fitted.length ? "Last equation" : "Equation", null, explanation(rig),
      fitted.map((location) => [located(rig, location), termTable(rig, location)]),
      !fitted.length && rig.baseline && [h("p.note", {}, "The baseline is:"), equations(rig.baseline)],
      rig.baseline?.warnings.map((warning) => h("p.note", {}, warning))),
    locations.map((location) => plots(rig, location, locations.length > 1 ? ` at ${location}` : "", page)),
    rig.signals && card(hasStopped(rig) ? "Last signals" : "Recent signals", null, page.plot("signals", "The most recent samples", signalPlot(rig.signals))),
    rig.resolved.length > 0 && card("Resolved alerts", null, h("ul.record", {}, rig.resolved.map((alert) =>
      h("li", { "data-key": alert.id },
        h("span.note", {}, `${moment(alert.since)} to ${moment(alert.time)}`),
        h("div", {}, h("p", {}, typeset(alert.message), " ", evidenceButton(alert, page)), evidence(alert, page)))))),
    rig.retired.length > 0 && card("Earlier baselines", null, h("ul.record", {}, rig.retired.map((old) =>
      h("li", {}, h("span.note", {}, `Until ${moment(old.time)}`), h("div", {}, equations(old), h("p.note", {}, old.message)))))),
  ];
}

const card = (title, legend, ...content) =>
  h("section.card", { "data-key": title }, h("h2", {}, title), legend && h("p.note.legend", {}, legend), content);

// Not `disabled`, which would throw the keyboard's focus back to the top of the page.
const button = (label, action, page, attributes = {}) =>
  h("button", { "data-action": action, "aria-disabled": page.locked && "true", ...attributes }, label);

function alertCard(alert, page) {
  const [finding, advice] = sentences(alert.message);
  const facts = [
    ["Term", alert.term && [term(alert.term), alert.parameter && ` (${alert.parameter})`]],
    ["Location", alert.kind === "not_watched" && alert.location],
    ["Channel", alert.channel],
    ["Baseline", alert.baseline != null && number(alert.baseline)],
    ["Measured", alert.value != null && measured(alert)],
    ["Change", alert.kind !== "term_vanished" && change(alert.term, alert.value, alert.baseline)],
    ["Began", moment(alert.since)],
  ];
  return h("section.card.alert", { "data-key": `alert ${alert.id}`, "data-severity": alert.severity, "data-not-watched": alert.kind === "not_watched" },
    h("p.kind", {}, `${capital(alert.severity)} · ${KINDS[alert.kind]}`),
    h("h2", {}, finding),
    advice && h("p.advice", {}, advice),
    h("div.spread", {},
      h("dl", {}, facts.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)))),
      h("div.buttons", {},
        evidenceButton(alert, page),
        alert.acknowledged
          ? h("button.done", { "aria-disabled": "true" }, "✓ Acknowledged")
          : button("Acknowledge", "ack", page, { class: "primary", "data-alert": alert.id }))),
    evidence(alert, page));
}

const measured = ({ value, std }) =>
  [estimate(value, std), " ", std > 0 && h("span.note", {}, `± ${number(Number(std.toPrecision(2)), 2)}`)];

function evidenceButton(alert, page) {
  const open = page.evidence.has(alert.id);
  return !WITHOUT_SAMPLES.includes(alert.kind) && h("button.quiet",
    { "data-action": "evidence", "data-alert": alert.id, "aria-expanded": `${open}` },
    open ? "Hide samples" : "Show samples");
}

function evidence(alert, page) {
  if (!page.evidence.has(alert.id)) return null;
  const signals = page.evidence.get(alert.id);
  if (!signals) return h("p.note", {}, "No samples are kept for this alert.");
  return page.plot(`evidence ${alert.id}`, "The samples around the alert", signalPlot(signals, alert));
}

/** What is watched at a location: each term's coefficient, and after it any gap or exponent. */
function quantities(rig, location) {
  const series = rig.history.terms[location] ?? {};
  const fitted = rig.equations[location]?.terms ?? {};
  const baseline = rig.baseline?.equations[location]?.terms ?? {};
  return inOrder({ ...baseline, ...series, ...fitted }).flatMap(([name]) => {
    const [history, now, then] = [series[name], fitted[name], baseline[name]];
    const named = (meaning, parameter) => ({
      key: `${name} ${parameter ?? ""}`, name, meaning,
      label: h("span.label", {}, h("span.symbol", {}, term(name)), " ", h("span.meaning", {}, capital(meaning))),
      alert: rig.alerts.find((each) => each.location === location && each.term === name && each.parameter === parameter),
    });
    const detectable = rig.baseline?.detectable[location]?.[name];
    const shape = history?.parameter?.name;
    return [
      { ...named(history?.meaning ?? ""), history, now, learnt: then?.value, detectable },
      shape && {
        ...named(`its ${shape}`, shape), history: history.parameter, learnt: then?.[shape], isShape: true,
        now: now && { value: now[shape], std: now[`${shape}_std`] },
      },
    ].filter(Boolean);
  });
}

function termTable(rig, location) {
  const rows = quantities(rig, location).filter((each) => each.now || each.learnt != null);
  const column = (title, cell, minor) => ({ title, cell, attributes: { class: minor && "minor" } });
  const expected = ({ now, learnt }) => now?.baseline ?? learnt;
  const changeOf = (row) =>
    (row.learnt == null ? "new" : row.now ? change(row.name, row.now.value, expected(row)) ?? "–" : "gone");
  const columns = [
    column(hasStopped(rig) ? "Last" : "Now", ({ now }) => (now ? measured(now) : "absent")),
    rig.baseline && [
      column("Baseline", (row) => number(expected(row)), true),
      column("Change", changeOf),
      column("Detectable", ({ detectable }) => number(detectable, 2), true),
    ],
    column("Probability", ({ now }) => now?.probability?.toFixed(2) ?? "–", true),
  ].flat().filter(Boolean);
  return h("div.terms", {}, h("table", {},
    h("caption.note", {}, `The fit error is ${number(rig.equations[location].nmse, 2)}%.`),
    h("thead", {}, h("tr", {}, h("th", {}, "Term"), columns.map((each) => h("th", each.attributes, each.title)))),
    h("tbody", {}, rows.map((row) => h("tr", { "data-severity": row.alert?.severity },
      h("th", { scope: "row" }, row.label),
      columns.map((each) => h("td", each.attributes, each.cell(row))))))));
}

function plots(rig, location, where, page) {
  const { time, terms } = rig.history;
  const figure = (key, caption, description, plot) =>
    h("figure", { "data-key": key }, h("figcaption", {}, caption), page.plot(`${location} ${key}`, description, plot));
  // A given mass earns no plot, nor does a term that strayed into a window or two.
  const lasting = quantities(rig, location).filter(({ history, alert, learnt }) =>
    history && history.std.findLast((std) => std != null) !== 0 &&
    (alert || learnt != null || history.value.filter((each) => each != null).length > time.length / 5));
  const curves = Object.entries(rig.curves[location] ?? {});
  return [
    time.length > 1 && lasting.length > 0 && card(`Coefficients${where}`,
      `The last ${duration(time.at(-1) - time[0])}, ± 2 standard deviations.` +
        (rig.baseline ? " A value outside the grey band is a change that one window reveals." : ""),
      h("div.figures", {}, lasting.map((each) =>
        figure(each.key, each.label, `${each.meaning} over time`, coefficientPlot(time, each, rig.baseline))))),
    time.length > 1 && card(`Term probabilities${where}`, "The stronger the bar, the surer that the term belongs in the equation.",
      page.plot(`${location} probabilities`, "Each term's probability over time", probabilityPlot(time, terms[location]))),
    curves.length > 0 && card(`Restoring force${where}`,
      rig.baseline && `${hasStopped(rig) ? "The last window" : "Now"} (solid) against the baseline (dashed), with their difference below.`,
      h("div.figures", {}, curves.map(([axis, curve]) =>
        figure(`curve ${axis}`, `Against ${AXES[axis]}`, `Force against ${AXES[axis]}`, curvePlot(curve))))),
  ];
}
