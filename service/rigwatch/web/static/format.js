// Numbers, times and equations, as an engineer writes them.

import { h, mathml } from "./dom.js";

const SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹";
export const OFFSET = "1";

/**
 * A magnitude's digits, and its power of ten where plain digits would be long. By default it is
 * rounded as in an alert's message, so that a value reads the same everywhere on the page.
 */
function split(value, digits = Math.abs(value) >= 1e3 && Math.abs(value) < 1e5 ? 5 : 4) {
  const [mantissa, power] = Math.abs(value).toExponential(digits - 1).split("e");
  if (power < -4 || power > 4) return [`${Number(mantissa)}`, Number(power)];
  return [Number(`${mantissa}e${power}`).toLocaleString("en", { maximumSignificantDigits: digits }), 0];
}

export function number(value, digits) {
  if (value == null) return "–";
  const [mantissa, power] = split(value, digits);
  const raised = `${power}`.replace("-", "⁻").replace(/\d/g, (digit) => SUPERSCRIPTS[digit]);
  return `${value < 0 ? "−" : ""}${mantissa}${power ? `×10${raised}` : ""}`;
}

/** The change in a term's value: relative, but an offset's zero is arbitrary, so there an amount. */
export function change(name, value, baseline) {
  if (value == null || !baseline) return null;
  if (name === OFFSET) return `${value > baseline ? "+" : ""}${number(value - baseline, 3)}`;
  const percent = (100 * (value - baseline)) / Math.abs(baseline);
  const size = Math.abs(percent).toFixed(Math.abs(percent) < 1 ? 2 : 1);
  return `${Number(size) === 0 ? "" : percent < 0 ? "−" : "+"}${size}%`;
}

/** A rig's clock may count from 1970, or from when it was switched on. */
export const isDate = (time) => time > 1e9 && time < 1e10;

export function moment(time) {
  if (!isDate(time)) return `${time.toFixed(1)} s`;
  const date = new Date(time * 1000);
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? undefined : "medium";
  return date.toLocaleString([], { dateStyle: day, timeStyle: "medium", hourCycle: "h23" }).replaceAll(" ", "\u00a0");
}

/** Which clock an alert's times are by. */
export const clockOf = (alert) => (alert.clock === "daemon" ? "daemon's clock" : "sample time");

export function duration(seconds) {
  const units = [[86400, "days"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text).replace(/\.?$/, ".");

/** A message with true minus signs, and with no line break between a value and its error. */
export const typeset = (text) => text.replace(/(?<=[ (])-(?=\d)/g, "−").replaceAll(" ± ", "\u00a0±\u00a0");
/** A message's first sentence, and the rest. */
export const sentences = (text) => typeset(text).match(/^(.*?)(?:(?<=\.) (.*))?$/s).slice(1);

const mi = (text) => mathml("mi", {}, text);
const mn = (text) => mathml("mn", {}, text);
const mo = (text, space = "0") => mathml("mo", { lspace: space, rspace: space, stretchy: "false" }, text);
const thinSpace = () => mathml("mspace", { width: "0.17em" });

function magnitude(value) {
  const [mantissa, power] = split(value);
  const ten = mathml("msup", {}, mn("10"), mn(`${power}`.replace("-", "−")));
  return [mn(mantissa), power !== 0 && [mo("×", "0.08em"), ten]];
}

/** A name such as `sgn(x)*|x|^p`, with its fitted exponent or gap where `fit` has one. */
function factors(name, fit = {}) {
  return name.split("*").map((factor, index) => {
    const [base, power] = factor.split("^");
    const row = mathml("mrow", {}, (base.match(/[\p{L}\d_]+|\S/gu) ?? []).map((token) => {
      if (token === ")" && fit.gap != null) {
        return [mo(";"), thinSpace(), fit.gap < 0 && mo("−"), magnitude(fit.gap), mo(")")];
      }
      if (/^\p{L}/u.test(token)) return mi(token);
      return /^\d/.test(token) ? mn(token) : mo(token);
    }));
    const exponent = power === "p" && fit.exponent != null ? number(fit.exponent) : power;
    const raised = exponent && mathml("msup", {}, row, (exponent === "p" ? mi : mn)(exponent));
    return [index > 0 && thinSpace(), raised || row];
  });
}

/** The entries of an object keyed by term. JavaScript would put the offset, "1", first. */
export const inOrder = (terms) => Object.entries(terms).sort(([a], [b]) => (a === OFFSET) - (b === OFFSET));

export const term = (name) => mathml("math", {}, factors(name));

/** One `math` element for each term, so that a long equation wraps. Alerts mark their terms. */
export function equation(location, { terms }, alerts = []) {
  const subject = location.startsWith("z") ? [mi("d"), mi("z"), mo("/"), mi("d"), mi("t")] : mi("F");
  const parts = inOrder(terms);
  return h("div.equation", {},
    mathml("math", {}, subject, mo("=", "0.3em"), !parts.length && mn("0")),
    parts.map(([name, fit], index) => {
      const alert = alerts.find((each) => each.term === name && each.location === location);
      const body = [magnitude(fit.value), name !== OFFSET && [thinSpace(), factors(name, fit)]];
      return mathml("math", {},
        (index > 0 || fit.value < 0) && mo(fit.value < 0 ? "−" : "+", index ? "0.25em" : "0"),
        mathml("mrow", { "data-severity": alert?.severity }, body));
    }));
}
