// Plotly figures. Each is a height, and a function from the page's colours to traces and a layout.

import { isDate } from "./format.js";

const CONFIG = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false, showAxisDragHandles: false };
const COLOURS = ["ink", "muted", "line", "accent", "halo", "band", "card", "good", "warning", "critical"];

const drawn = new Map();
const zoomHandlers = new WeakMap();
let library;

/** Plotly is megabytes long, so only a view with plots loads it. */
function loadLibrary() {
  library ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: "plotly.min.js" });
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => resolve((library = undefined));
    document.head.append(script);
  });
  return library;
}

/** Draws each figure into the element whose `data-key` it has, if it has changed. */
export async function draw(figures) {
  for (const element of drawn.keys()) {
    if (!element.isConnected && drawn.delete(element)) window.Plotly.purge(element);
  }
  const plotly = figures.size && (await loadLibrary());
  // A redraw would end a drag, during which Plotly covers the page.
  if (!plotly || document.querySelector(".dragcover")) return;
  const style = getComputedStyle(document.body);
  const colours = Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  for (const element of document.querySelectorAll("[data-plot]")) {
    const figure = figures.get(element.dataset.key);
    const { top, bottom } = element.getBoundingClientRect();
    const outOfSight = bottom < -innerHeight / 2 || top > 1.5 * innerHeight;
    if (!figure || !element.isConnected || (outOfSight && drawn.has(element))) continue;
    const [traces, layout] = figure.build(colours);
    const signature = JSON.stringify([traces, layout]);
    if (drawn.get(element) === signature) continue;
    drawn.set(element, signature);
    element.style.height = `${figure.height}px`;
    await plotly.react(element, traces, {
      height: figure.height,
      margin: { l: 54, r: 10, t: 8, b: 26 },
      font: { family: style.fontFamily, size: 11, color: colours.muted },
      hoverlabel: { bgcolor: colours.card, bordercolor: colours.line, font: { color: colours.ink } },
      paper_bgcolor: "transparent", plot_bgcolor: "transparent", showlegend: false, dragmode: false,
      ...layout,
    }, CONFIG);
    if (figure.onZoom) listenForZoom(element, figure.onZoom);
    await new Promise((resume) => setTimeout(resume)); // Lets a click or a key in between plots.
  }
}

function listenForZoom(element, onZoom) {
  if (!zoomHandlers.has(element)) {
    element.on("plotly_relayout", ({ "xaxis.range[0]": start, "xaxis.range[1]": end }) => {
      if (start != null && end != null) zoomHandlers.get(element)(start, end);
    });
  }
  zoomHandlers.set(element, onZoom);
}

// Plotly reads a little HTML in its labels.
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

// Plotly shows dates in UTC, so they are moved to read as local time.
const stamp = (time) => (isDate(time) ? 1000 * (time - 60 * new Date(1000 * time).getTimezoneOffset()) : time);
export const dated = (time) => (isDate(time) ? new Date(stamp(time)).toISOString().slice(0, -1) : time);

/** The inverse of `dated`. Plotly leaves the trailing zeros off a date. */
export function undated(shown) {
  if (typeof shown === "number") return shown;
  const [year, month = 1, day = 1, hour = 0, minute = 0, second = 0] = shown.split(/[- T:]/).map(Number);
  return new Date(year, month - 1, day, hour, minute).getTime() / 1000 + second;
}

export const axis = (colours, more) => ({
  fixedrange: true, zeroline: false, gridcolor: colours.line, nticks: 5, ticks: "", ticklabelstandoff: 4,
  exponentformat: "power", minexponent: 4, separatethousands: true, ...more,
});

/** An axis that shows at least `least` either side of `centre`, so that noise looks small. */
export const showing = (centre, least) => least && { autorangeoptions: { include: [centre - least, centre + least] } };

export function timeAxis(colours, first, last) {
  const formats = [[200 * 86400, "%b %Y"], [5 * 86400, "%d %b"], [86400, "%d %b %H:%M"], [600, "%H:%M"], [5, "%H:%M:%S"]];
  const [, tickformat] = formats.find(([least]) => last - first > least) ?? [0, "%H:%M:%S.%1f"];
  const scale = isDate(first)
    ? { type: "date", tickformat, hoverformat: "%d %b %Y %H:%M:%S" }
    : { ticksuffix: " s" };
  return axis(colours, { ...scale, showgrid: false, nticks: 4, tickangle: 0, range: [dated(first), dated(last)] });
}

export const line = (x, y, color, style = {}, more = {}) =>
  ({ x, y, mode: "lines", line: { color, width: 1.6, ...style }, hoverinfo: "x+y", ...more });

export function onset(colours, alert, first, last) {
  if (!alert || alert.since < first || alert.since > last) return [];
  const x = dated(alert.since);
  const style = { color: colours[alert.severity] ?? colours.muted, width: 1, dash: "dot" };
  return [{ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: style }];
}

export const curvePlot = ({ at, now, baseline }) => ({
  height: 280,
  build(colours) {
    const layout = { xaxis: axis(colours, { anchor: baseline ? "y2" : "y" }), yaxis: axis(colours) };
    if (!baseline) return [[line(at, now, colours.accent, { width: 2 })], layout];
    const difference = now.map((force, index) => force - baseline[index]);
    return [[
      line(at, now, colours.accent, { width: 2 }),
      line(at, baseline, colours.ink, { width: 1.2, dash: "dash" }),
      line(at, difference, colours.accent, {}, { yaxis: "y2", fill: "tozeroy", fillcolor: colours.halo }),
    ], {
      ...layout,
      yaxis: axis(colours, { domain: [0.34, 1] }),
      yaxis2: axis(colours, { domain: [0, 0.24], nticks: 4, ...showing(0, 0.025 * Math.max(...baseline.map(Math.abs))) }),
    }];
  },
});

export const loopPlot = ({ now, baseline }) => ({
  height: 320,
  build(colours) {
    const pair = ({ x, measured, modelled }, colour) => [
      line(x, measured, colour, {}, { mode: "markers", marker: { color: colour, size: 4, opacity: 0.55 } }),
      line(x, modelled, colour, { width: 1.2 }),
    ];
    return [[...(baseline ? pair(baseline, colours.muted) : []), ...pair(now, colours.accent)], { xaxis: axis(colours), yaxis: axis(colours) }];
  },
});

export const signalPlot = ({ start, step, channels }, alert) => ({
  height: 34 + 108 * Object.keys(channels).length,
  build(colours) {
    const all = Object.entries(channels);
    const x = all[0][1].map((_, index) => dated(start + index * step));
    const end = start + (x.length - 1) * step;
    const layout = { annotations: [], shapes: onset(colours, alert, start, end) };
    const traces = all.map(([name, values], index) => {
      const [row, top] = [index ? index + 1 : "", 1 - index / all.length];
      layout[`yaxis${row}`] = axis(colours, { domain: [Math.max(0, top - 1 / all.length), top - 0.26 / all.length], nticks: 5 });
      layout.xaxis = { ...timeAxis(colours, start, end), anchor: `y${row}` };
      layout.annotations.push({
        text: plain(name), xref: "paper", yref: "paper", x: 0, y: top, yanchor: "top", showarrow: false,
        font: { color: colours.ink, size: 12 },
      });
      const colour = name === alert?.channel ? colours[alert.severity] : colours.accent;
      return line(x, values, colour, { width: 0.8 }, { yaxis: `y${row}` });
    });
    return [traces, layout];
  },
});
