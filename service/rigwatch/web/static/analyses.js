// The views of each analysis. Its plots over time need none: `history.js` draws every stored series.
//
// A view is an object of four functions, which give elements, or nothing for another analysis's rig:
//   brief(event)        the estimates in a summary or a baseline, in a line or so
//   legend(events)      a note that explains the symbols in these, at the foot of the fleet
//   above(rig, page)    the cards that come before the history
//   below(rig, page)    and those that come after it

import { equationView } from "./equation.js";
import { modesView } from "./modes.js";

const VIEWS = [equationView, modesView];

export const brief = (event) => VIEWS.map((view) => view.brief(event));
export const legend = (events) => VIEWS.map((view) => view.legend(events));
export const above = (rig, page) => VIEWS.map((view) => view.above(rig, page));
export const below = (rig, page) => VIEWS.map((view) => view.below(rig, page));
