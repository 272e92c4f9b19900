// Polls the daemon, shows the view that the address names, and carries out the buttons.

import { h, patch } from "./dom.js";
import { fleetView } from "./fleet.js";
import { moment, sentence } from "./format.js";
import { freshFor, rangeOf } from "./history.js";
import { empty, icon } from "./parts.js";
import { draw } from "./plots.js";
import { rigView } from "./rig.js";

const POLL_MS = 1000;
const HIDDEN_POLL_MS = 10_000;
const PATIENCE_MS = 5000;
const CHANGE_PATIENCE_MS = 30_000;
const TOAST_MS = 6000;
const MAX_ROWS = 200;

const byId = (id) => document.getElementById(id);
const addressOf = (url) => new URLSearchParams(new URL(url).hash.slice(1));

// The token lives here alone, and goes when the page does.
const page = {
  data: null, failure: null, heard: null, match: "", answered: "", evidence: new Map(), history: null, token: "", busy: false,
};
let polls = 0, pollTimer, toastTimer, drawing = false, arrived = false;

/** The API's answer. A failure has the HTTP `status` only if it is the daemon's own. */
async function api(path, query, body) {
  const options = { signal: AbortSignal.timeout(body ? CHANGE_PATIENCE_MS : PATIENCE_MS) };
  if (body) {
    const authorization = page.token && { Authorization: `Bearer ${page.token}` };
    const headers = { "Content-Type": "application/json", ...authorization };
    Object.assign(options, { method: "POST", headers, body: JSON.stringify(body) });
  }
  let reply, answer;
  try {
    reply = await fetch(`api/${path}?${new URLSearchParams(query)}`, options);
    answer = reply.status === 204 ? {} : await reply.json();
  } catch {
    throw new Error("The daemon did not answer.");
  }
  if (!reply.ok) throw Object.assign(new Error(answer.error), { status: reply.status });
  return answer;
}

/** The history in the address's range. It is asked for again when it is stale. */
async function historyOf(rig, range) {
  const [known, key] = [page.history, JSON.stringify([rig, range])];
  if (known?.key === key && Date.now() < known.staleAt) return known;
  const past = await api("history", { rig, ...range.query, si: true });
  return { key, range, past, staleAt: Date.now() + 1000 * (range.name === "live" ? 0 : freshFor(past)) };
}

/** Asks again only after an answer, so a slow viewer never has requests piling up. */
async function poll() {
  clearTimeout(pollTimer);
  const address = addressOf(location.href);
  const [mine, rig, match] = [++polls, address.get("rig"), page.match];
  const requests = rig == null
    ? [api("rigs", { match, limit: MAX_ROWS, si: true })]
    : [api("rig", { rig, windows: 1, si: true }), historyOf(rig, rangeOf(address))];
  const [[data, history], failure] = await Promise.all(requests).then((all) => [all, null], (failure) => [[], failure]);
  if (mine !== polls) return;
  pollTimer = setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  if (data) {
    if (match === page.answered) announce(page.data, data);
    Object.assign(page, { data, history, answered: match, heard: Date.now() / 1000 });
  }
  page.failure = failure;
  render();
}

/** Tells a screen reader of alerts that have just fired, or have just become critical. */
function announce(before, now) {
  const alertsOf = (data) => (data.rigs ?? [data]).flatMap((rig) => rig.alerts);
  if (!before) return;
  const known = new Map(alertsOf(before).map((alert) => [alert.id, alert.severity]));
  const fresh = alertsOf(now).find((alert) => !known.has(alert.id));
  const worse = alertsOf(now).find((alert) => alert.severity === "critical" && known.get(alert.id) === "warning");
  if (fresh) toast(`New alert on ${fresh.rig}: ${fresh.message}`);
  else if (worse) toast(`Now critical on ${worse.rig}: ${worse.message}`);
}

function render() {
  const { data, failure } = page;
  const missing = failure?.status === 404;
  const lost = failure && !missing;
  const warning = lost ? "Not live" : Object.keys(data?.problems ?? {}).length ? "Not ready" : null;
  const figures = new Map();
  const plot = (key, description, figure) => {
    figures.set(key, figure);
    const style = `height: ${figure.height}px`;
    return h("div", { "data-plot": true, "data-key": key, role: "img", "aria-label": description, style });
  };
  const locked = lost || page.busy || data?.access === "read_only";
  const view = missing ? empty("No such rig", sentence(failure.message), h("a", { href: "#" }, "See all rigs"))
    : !data ? empty("No contact with the daemon", "This page keeps trying.")
    : data.rigs ? fleetView(data, page.match, !warning)
    : rigView(data, { ...page.history, evidence: page.evidence, isCurrent: !warning, locked, plot });
  patch(byId("view"), view);
  byId("view").classList.toggle("stale", Boolean(lost && data));
  patch(byId("contact"), h("span.contact", { "data-lost": Boolean(warning) }, warning ?? "Live"));
  patch(byId("notices"), lost
    ? data && notice(failure.status ? sentence(failure.message) : "Lost contact with the daemon.",
      `This is how things stood at ${moment(page.heard)}. The page keeps trying.`)
    : Object.entries(data?.problems ?? {}).map(([part, why]) =>
      notice("The daemon is not ready.", sentence(why.includes(part) ? why : `${part}: ${why}`))),
  !lost && data?.compiling && h("p.notice.calm", {}, icon("waiting"), h("span", {}, h("strong", {}, "Compiling the numerical code."),
    " This is done once for each installation. Samples are kept meanwhile, and are fitted afterwards.")));

  document.title = tabTitle(missing ? null : data, warning);
  if (arrived) byId("view").querySelector("h1").focus();
  arrived = false;
  if (!drawing) {
    drawing = true;
    draw(figures).finally(() => (drawing = false));
  }
}

function tabTitle(data, warning) {
  const unwatched = data?.rigs
    ? data.not_watched && `${data.not_watched} not watched`
    : data?.conditions.includes("not_watched") && "not watched";
  const marks = [warning?.toLowerCase(), data?.alerting ?? data?.alerts.length, unwatched].filter(Boolean);
  return `${marks.length ? `(${marks.join(" · ")}) ` : ""}${data?.rig ? `${data.rig} · ` : ""}rigwatch`;
}

const notice = (title, text) => h("p.notice", {}, icon("no_data"), h("span", {}, h("strong", {}, title), " ", text));

function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), TOAST_MS);
}

/** Whether the person goes ahead. The dialog also takes the token, if that is needed. */
function ask({ title, text, verb }, needsToken) {
  const dialog = byId("ask"), input = dialog.querySelector("input");
  byId("ask-title").textContent = title;
  byId("ask-text").textContent = text;
  byId("ask-confirm").textContent = verb;
  byId("ask-token").hidden = input.disabled = !needsToken;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    if (needsToken && dialog.returnValue) page.token = encodeToken(input.value);
    input.value = "";
    resolve(Boolean(dialog.returnValue));
  }, { once: true }));
}

// What no header can carry is no token, and is left for the daemon to refuse.
const encodeToken = (typed) => typed.trim().replace(/[^!-~]/g, "?");

async function change(action, body, done, question) {
  const needsToken = page.data.access === "token" && !page.token;
  const forToken = { title: "This needs the token", text: "It is in the daemon's [web] table.", verb: "Continue" };
  const rig = page.data.rig;
  if ((question || needsToken) && !(await ask(question ?? forToken, needsToken))) return;
  page.busy = true;
  render();
  try {
    await api(action, {}, { rig, ...body });
    toast(done);
  } catch (failure) {
    if (failure.status === 401) page.token = "";
    toast(failure.message);
  }
  page.busy = false;
  poll();
}

const ACTIONS = {
  ack: ({ dataset }) => change("ack", { alert: dataset.alert }, "Acknowledged."),
  fault: ({ dataset, textContent }) => change("fault", { fault: dataset.fault }, `${textContent}: done. Watch the next windows.`),
  rebaseline: () => change("rebaseline", {}, "Accepted. A new baseline is learnt from the samples to come.", {
    title: `Accept ${page.data.rig} as it is now?`,
    text: "Alerts on its structure are resolved, and what it does next is learnt as healthy. " +
      "Alerts on a stuck or dead sensor, on silence and on unusable messages keep firing. " +
      "The old baseline stays on record.",
    verb: "Rebaseline",
  }),
  async evidence({ dataset: { alert } }) {
    if (!page.evidence.delete(alert)) {
      await api("evidence", { rig: page.data.rig, alert })
        .then(({ signals }) => page.evidence.set(alert, signals), (failure) => toast(failure.message));
    }
    render();
  },
};

byId("view").addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action]:not([aria-disabled])");
  if (button) ACTIONS[button.dataset.action](button);
});
byId("view").addEventListener("input", ({ target }) => {
  page.match = target.value;
  poll();
});
byId("ask-cancel").addEventListener("click", () => byId("ask").close());
byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  byId("ask").close("yes");
});
addEventListener("hashchange", ({ oldURL, newURL }) => {
  byId("ask").close();
  if (addressOf(oldURL).get("rig") !== addressOf(newURL).get("rig")) {
    Object.assign(page, { data: null, history: null, evidence: new Map() });
    patch(byId("view"));
    arrived = true;
  }
  poll();
});
document.addEventListener("visibilitychange", poll);
poll();
