// The pictures of a modal analysis: frequencies against temperature, shapes, and the stabilisation diagram.

import { h } from "./dom.js";
import { number } from "./format.js";
import { card, figure } from "./parts.js";
import { axis, line, plain } from "./plots.js";

/** `found` are the last window's modes, and `learnt` the baseline's. */
export function modePictures(rig, page, found, learnt) {
  const shaped = found.filter(({ shape }) => shape).map((now, index) => ({
    now, then: learnt.find(({ mode }) => mode === now.mode),
    title: learnt.length && !now.mode ? "Not in the baseline" : `Mode ${now.mode ?? index + 1}`,
  }));
  const warm = againstTemperature(page.past);
  return [
    warm.length > 0 && card("Against temperature",
      "Over the range of the history. The weather moves a frequency along the dashed curve, and a change of the structure moves it off.",
      h("div.figures", {}, warm.map(([mode, points]) =>
        figure(page, `temperature ${mode}`, `Mode ${mode} (Hz)`, `Mode ${mode} against temperature`, temperaturePlot(points))))),
    shaped.length > 0 && card("Mode shapes", `By channel. ${rig.baseline ? "The baseline's are dashed." : ""}`,
      h("div.figures", {}, shaped.map((row, index) =>
        figure(page, `shape ${index}`, `${row.title}, ${number(row.now.frequency, 4)} Hz`, `The shape of ${row.title}`, shapePlot(row))))),
    rig.diagram && card("Stabilisation diagram",
      "The last window's poles at each model order, over the singular values of its spectral density. A mode stays put as the order rises.",
      page.plot("stabilisation", "Poles against frequency and model order", stabilisationPlot(rig.diagram))),
  ];
}

/** Each mode's number, and its points in the history that also have a temperature. */
function againstTemperature(past) {
  const temperature = past?.series.find(({ kind }) => kind === "temperature")?.value;
  const frequencies = temperature ? past.series.filter(({ kind, value }) => kind === "frequency" && value) : [];
  return frequencies.map(({ name, value, baseline }) => {
    const known = (values) => value.flatMap((each, index) => (each != null && temperature[index] != null ? [values?.[index] ?? null] : []));
    return [name.split("_").at(-1), {
      temperature: known(temperature), frequency: known(value), expected: known(baseline), changed: known(past.statuses.changed),
    }];
  });
}

const dots = (x, y, color, size, more = {}) => ({ x, y, mode: "markers", marker: { color, size }, hoverinfo: "x+y", ...more });

const temperaturePlot = ({ temperature, frequency, expected, changed }) => ({
  height: 190,
  build(colours) {
    const known = temperature.map((_, index) => index).filter((index) => expected[index] != null)
      .sort((a, b) => temperature[a] - temperature[b]);
    return [[
      dots(temperature, frequency, changed.map((each) => (each ? colours.warning : colours.accent)), 5),
      line(known.map((index) => temperature[index]), known.map((index) => expected[index]), colours.muted, { width: 1, dash: "dash" }),
    ], { xaxis: axis(colours, { ticksuffix: "°" }), yaxis: axis(colours, { automargin: true, hoverformat: ".5~g" }) }];
  },
});

const shapePlot = ({ now, then }) => ({
  height: 190,
  build(colours) {
    const names = Object.keys(now.shape);
    const isAlike = new Set(names.map((name) => name.replace(/_\d+$/, ""))).size === 1;
    const y = names.map((name) => plain(isAlike ? name.split("_").at(-1) : name));
    const [found, usual] = [now, then].map((mode) => names.map((name) => mode?.shape?.[name] ?? null));
    // A shape has no sign, and its largest entry may have moved to another channel.
    const sign = Math.sign(found.reduce((sum, each, index) => sum + each * usual[index], 0)) || 1;
    return [[
      line(usual, y, colours.muted, { width: 1, dash: "dash" }),
      line(found.map((each) => sign * each), y, colours.accent, {}, { mode: "lines+markers", marker: { size: 5 } }),
    ], {
      xaxis: axis(colours, { range: [-1.15, 1.15], zeroline: true, zerolinecolor: colours.muted }),
      yaxis: axis(colours, { type: "category", nticks: 10, automargin: true }),
    }];
  },
});

const stabilisationPlot = ({ frequencies, singular_values: spectra, poles, orders, stable }) => ({
  height: 320,
  build(colours) {
    const only = (values, wanted) => values.filter((_, index) => stable[index] === wanted);
    return [[
      ...spectra.map((values, rank) => line(frequencies, values, colours.muted, { width: rank ? 0.6 : 1.2 })),
      dots(only(poles, false), only(orders, false), colours.warning, 3, { yaxis: "y2", opacity: 0.6 }),
      dots(only(poles, true), only(orders, true), colours.accent, 5, { yaxis: "y2" }),
    ], {
      margin: { l: 54, r: 34, t: 8, b: 26 },
      xaxis: axis(colours, { ticksuffix: " Hz", range: [0, frequencies.at(-1)] }),
      yaxis: axis(colours, { ticksuffix: " dB" }),
      yaxis2: axis(colours, { overlaying: "y", side: "right", showgrid: false, rangemode: "tozero", tickmode: "auto" }),
    }];
  },
});
