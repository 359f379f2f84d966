// The holds, reservations and waits that have ended.

import { h } from "../dom.js";
import { exactSpan, sentence } from "../format.js";
import { ago, at, badge, card, empty, muted, pager, table } from "../parts.js";
import { claimant, note, token } from "./claims.js";

/**
 * Returns no card if nothing has ended.
 * @param {{holds?: object[], nextCursor?: string, cut?: boolean, completeSince?: string} | undefined} history
 * @param {Record<string, string>} query
 */
export const historyCard = (history, query) => (history?.holds?.length > 0 || history?.cut) && card("History", [
  history.holds.length ? pastHolds(history.holds) : empty("No ended holds found", "The history is not complete."),
  pager(query, history.nextCursor, "past"),
  history.cut && h("footer",
    "Holds that ended up to ", at(history.completeSince), " may be missing: newer ones have pushed them out of the history."),
]);

const waitEndings = { withdrawn: "Gave up", too_few: "Too few members" };
const reservationEndings = { released: "Unreserved" };

function ending(r) {
  const clean = (r.granted ? ["released", "expired"] : ["withdrawn"]).includes(r.ending) && !r.releasingSeconds;
  const words = r.granted ? r.reserveSeconds > 0 && reservationEndings : waitEndings;
  return h("div",
    badge(clean ? "plain" : "warn", words[r.ending] ?? sentence(r.ending)),
    r.endedBy && h("small", "by ", h("bdi", r.endedBy)),
    r.reason && h("small.prose", r.reason));
}

const heldFor = (r) => (r.granted
  ? h("div", exactSpan(r.heldSeconds), r.releasingSeconds > 0 && h("small.nowrap", `${exactSpan(r.releasingSeconds)} releasing`))
  : muted("Never"));

const pastHolds = (holds) => table(["Ending", "Run", "Token", "Waited", "Held", "Ended", "Note"], holds,
  (r) => [ending(r), claimant(r), token(r), exactSpan(r.waitedSeconds), heldFor(r), ago(r.ended), note(r)],
  (r) => r.token || `${r.ended} ${r.run}`);
