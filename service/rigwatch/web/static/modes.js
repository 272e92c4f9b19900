// The view of a modal analysis: the last window's modes beside the baseline's, and any steady tones.

import { h } from "./dom.js";
import { change, number } from "./format.js";
import { modePictures } from "./mode_pictures.js";
import { card, hasStopped, measured } from "./parts.js";

/** An event with equations has their modes too, but those are not what is watched. */
const modesOf = (event) => (Object.keys(event?.equations ?? {}).length ? [] : event?.modes ?? []);
const listed = (lines) => `${lines.map((each) => number(each.frequency)).join(", ")} Hz`;

export const modesView = {
  brief: (event) => modesOf(event).length > 0 && h("p", {}, `Modes at ${listed(event.modes)}`),
  legend: () => null,
  below: (rig, page) => modePictures(rig, page, modesOf(rig), modesOf(rig.baseline)),

  above(rig) {
    const [found, learnt] = [modesOf(rig), modesOf(rig.baseline)];
    if (!found.length && !learnt.length) return null;
    const rows = [
      ...learnt.map((usual) => [usual, found.find((each) => each.mode === usual.mode)]),
      ...found.filter((each) => !learnt.some((usual) => usual.mode === each.mode)).map((each) => [null, each]),
    ];
    const heads = ["Mode", `${hasStopped(rig) ? "Last" : "Now"} (Hz)`, "Baseline", "Change", "Damping"];
    const minor = (index) => ({ class: (index === 2 || index === 4) && "minor" });
    return card("Modes", learnt.length > 0 && "The baseline is the frequency expected at this window's temperature.",
      h("div.terms", {}, h("table", {},
        rig.tones?.length > 0 && h("caption.note", {}, `Steady tones, which are no modes: ${listed(rig.tones)}.`),
        h("thead", {}, h("tr", {}, heads.map((each, index) => h("th", minor(index), each)))),
        h("tbody", {}, rows.map(([usual, now]) => {
          const alert = usual && rig.alerts.find((each) => each.mode === usual.mode || each.term === `frequency_${usual.mode}`);
          const expected = now?.baseline ?? usual?.frequency;
          const cells = [
            now ? measured({ value: now.frequency, std: now.frequency_std }) : "not found",
            number(expected),
            change("", now?.frequency, expected) ?? "–",
            now?.damping == null ? "–" : `${number(100 * now.damping, 2)}%`,
          ];
          return h("tr", { "data-severity": alert?.severity },
            h("th", { scope: "row" }, usual ? `Mode ${usual.mode}` : learnt.length ? "Not in the baseline" : "Being learnt"),
            cells.map((cell, index) => h("td", minor(index + 1), cell)));
        })))));
  },
};
