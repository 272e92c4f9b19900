// The fleet at a glance. The daemon sends the worst rigs first.

import { brief, legend } from "./analyses.js";
import { h } from "./dom.js";
import { capital, clockOf, count, moment, sentences } from "./format.js";
import { badge, empty, explanation, hasStopped, rigBadges, shownAs, stateName } from "./parts.js";

const SEARCH_FROM = 9;

export function fleetView(fleet, match, isCurrent) {
  const { total, matched, rigs } = fleet;
  if (!total) {
    return empty("No rigs yet",
      ["Add a ", h("code", {}, "[rigs.NAME]"), " table to the configuration, and restart the daemon."],
      [h("code", {}, "rigwatch init recording.csv"), " suggests one from a recording."],
      "Rigs that a wildcard topic matches appear with their first samples.");
  }
  return [
    h("header.heading", { "data-key": "fleet" },
      h("div", {},
        h("h1", { tabindex: -1 }, headline(fleet, isCurrent)),
        h("p.counts", {}, tally(fleet, isCurrent))),
      (total >= SEARCH_FROM || match) && h("input", {
        type: "search", id: "match", placeholder: "Find a rig", "aria-label": "Find a rig", value: match,
      })),
    rigs.length > 0 && h("ul.card.rigs", {}, rigs.map((rig) => row(rig, isCurrent))),
    !rigs.length && h("p.note", {}, `No rig's name contains “${match}”.`),
    matched > rigs.length && h("p.note", {}, `Showing the worst ${rigs.length} of ${matched}. Search for the others.`),
    legend(rigs),
  ];
}

/** The API also counts a rig that is not watched as `bad_data`. People read it only once. */
function tally({ counts: { changed, bad_data = 0, ...others }, not_watched }, isCurrent) {
  const counts = { changed, not_watched, bad_data: bad_data - not_watched, ...others };
  return Object.entries(counts).filter(([, n]) => n).map(([condition, n]) => {
    const shown = shownAs(condition, isCurrent);
    return badge(shown, `${n} ${stateName(shown).toLowerCase()}`);
  });
}

function headline({ total, counts, alerting, not_watched }, isCurrent) {
  if (alerting) {
    const unwatched = not_watched ? `: ${not_watched} ${not_watched === 1 ? "is" : "are"} not watched` : "";
    return `${alerting} of ${count(total, "rig")} need${alerting === 1 ? "s" : ""} attention${unwatched}`;
  }
  if (!isCurrent) return `The state of ${count(total, "rig")} is not known`;
  if (counts.healthy === total) return total === 1 ? "The rig is healthy" : `All ${total} rigs are healthy`;
  return `No alerts on ${count(total, "rig")}`;
}

function row(rig, isCurrent) {
  const marks = { "data-stopped": hasStopped(rig), "data-not-watched": rig.conditions.includes("not_watched") };
  return h("li.rig", { "data-key": rig.rig, ...marks },
    h("h2", {}, h("a", { href: `#${new URLSearchParams({ rig: rig.rig })}` }, rig.rig)),
    rigBadges(rig, isCurrent),
    h("div.findings", {},
      rig.alerts.map(finding),
      rig.notice && h("p", {}, rig.notice),
      brief(rig),
      explanation(rig)));
}

function finding(alert) {
  const [first, advice] = sentences(alert.message);
  return h("p.finding", {},
    h("strong", {}, first), " ",
    alert.kind === "not_watched" && advice && h("span.advice", {}, advice, " "),
    h("span.note", {}, `${capital(alert.severity)} · since ${moment(alert.since)} (${clockOf(alert)})`,
      alert.acknowledged && " · acknowledged"));
}
