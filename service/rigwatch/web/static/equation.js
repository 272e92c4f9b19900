// The view of equations of motion: each link's equation, its terms, and its restoring force.

import { h } from "./dom.js";
import { change, equation, inOrder, number } from "./format.js";
import { card, figure, hasStopped, label, measured } from "./parts.js";
import { curvePlot, loopPlot } from "./plots.js";

const AXES = { x: "displacement", v: "velocity" };

export const equationView = {
  brief: (event) => damagedFirst(event).map((location) => located(event, location)),
  legend: (events) => symbols(...events) && h("p.note", {}, symbols(...events)),

  /** In a chain with a damaged link, the other links wait until after the plots. */
  above(rig) {
    if (!locationsOf(rig).length) {
      return locationsOf(rig.baseline).length > 0 && card("Equation", "The last window gave none. The baseline's is:",
        equationView.brief(rig.baseline), equationView.legend([rig.baseline]));
    }
    const damaged = locationsOf(rig).filter((location) => isDamaged(rig, location));
    return card(hasStopped(rig) ? "Last equation" : "Equation", symbols(rig),
      (damaged.length ? damaged : locationsOf(rig)).map((location) => linkTable(rig, location)));
  },

  below(rig, page) {
    const sound = locationsOf(rig).filter((location) => !isDamaged(rig, location));
    return [
      sound.length > 0 && sound.length < locationsOf(rig).length &&
        card("Links with no alert", null, sound.map((location) => linkTable(rig, location))),
      damagedFirst(rig).map((location) => [loops(rig, location, page), curves(rig, location, page)]),
    ];
  },
};

const locationsOf = (event) => Object.keys(event?.equations ?? {});
const isDamaged = ({ alerts = [] }, location) => alerts.some((alert) => alert.location === location);
const damagedFirst = (event) => locationsOf(event).sort((a, b) => isDamaged(event, b) - isDamaged(event, a));

/** What the letters in the equations of these events stand for, if they have any. */
function symbols(...events) {
  const locations = events.flatMap(locationsOf);
  const isChain = locations.some((each) => /^[1-9]/.test(each));
  return locations.length > 0 && [
    "F is the force, x the displacement, v the velocity and a the acceleration.",
    isChain && " In a chain, link 1-2 joins masses 1 and 2, 0 is the ground, and x and v are taken across the link.",
    locations.some((each) => each.startsWith("z")) && " z is the hysteretic force.",
  ];
}

const located = ({ equations, alerts = [] }, location) => h("div.located", {},
  Object.keys(equations).length > 1 && h("span.location", {}, location),
  equation(location, equations[location], alerts));

const linkTable = (rig, location) => [located(rig, location), termTable(rig, location)];

/** The rows of a link's table: each term's coefficient, and after it any gap, exponent or the like. */
function quantities(rig, location) {
  const fitted = rig.equations[location].terms;
  const baseline = rig.baseline?.equations[location]?.terms ?? {};
  return inOrder({ ...baseline, ...fitted }).flatMap(([name, either]) => {
    const [now, then] = [fitted[name], baseline[name]];
    const row = (meaning, parameter) => ({
      name, label: label(name, meaning),
      alert: rig.alerts.find((each) => each.location === location && each.term === name && each.parameter === parameter),
    });
    const meaning = rig.history.terms[location]?.[name]?.meaning ?? "";
    return [
      { ...row(meaning), now, learnt: then?.value, detectable: rig.baseline?.detectable[location]?.[name] },
      ...Object.keys(either).filter((key) => `${key}_std` in either).map((key) => ({
        ...row(`its ${key}`, key), learnt: then?.[key],
        now: now && { value: now[key], std: now[`${key}_std`], si: now.si && { value: now.si[key], unit: now.si[`${key}_unit`] } },
      })),
    ];
  });
}

function termTable(rig, location) {
  const { stuck } = rig.equations[location];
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
    h("caption.note", {}, `The fit error is ${number(rig.equations[location].nmse, 2)}%.`,
      stuck != null && ` It is stuck for ${Math.round(100 * stuck)}% of the time.`),
    h("thead", {}, h("tr", {}, h("th", {}, "Term"), columns.map((each) => h("th", each.attributes, each.title)))),
    h("tbody", {}, quantities(rig, location).map((row) => h("tr", { "data-severity": row.alert?.severity },
      h("th", { scope: "row" }, row.label),
      columns.map((each) => h("td", each.attributes, each.cell(row))))))));
}

function loops(rig, location, page) {
  const found = rig.loops[location];
  return found && card(`Force against displacement${locationsOf(rig).length > 1 ? ` at ${location}` : ""}`,
    `Measured (dots) and modelled (line), less the inertia.${found.baseline ? " The baseline is grey." : ""}`,
    page.plot(`${location} loop`, "The force against displacement, measured and modelled", loopPlot(found)));
}

function curves(rig, location, page) {
  const found = Object.entries(rig.curves[location] ?? {});
  return found.length > 0 && card(`Restoring force${locationsOf(rig).length > 1 ? ` at ${location}` : ""}`,
    rig.baseline && `${hasStopped(rig) ? "The last window" : "Now"} (solid) against the baseline (dashed), with their difference below.`,
    h("div.figures", {}, found.map(([axis, curve]) =>
      figure(page, `${location} curve ${axis}`, `Against ${AXES[axis]}`, `Force against ${AXES[axis]}`, curvePlot(curve)))));
}
