import { get } from "../api.js";
import { h } from "../dom.js";
import { command, exactSpan, sentence } from "../format.js";
import { age, ago, at, badge, button, card, empty, muted, pager, runName, table } from "../parts.js";
import { action, claimant, freeze, inState, lockChanged, note, rowKey, stateBadge, stuck, token } from "./claims.js";
import { canOn, learnOwners } from "./imports.js";
import { timelineCard } from "./timeline.js";
import { loadPublished, valueCard } from "./value.js";

export const lockPage = (owner, name) => ({
  title: `${owner}/${name}`,
  parent: ["Locks", "#/locks"],
  load: async ({ cursor }, signal) => {
    const lock = `${owner}/${name}`;
    const list = await get("/locks", { owner, name, cursor, limit: 200 }, signal);
    // The value is read after the list, so that any later write is an event after the list's revision.
    const [published] = await Promise.all([
      loadPublished(lock, signal), learnOwners([...list.locks, { owner, lock }], signal)]);
    return { ...list, published };
  },
  changed: ({ revision }, _, signal) => lockChanged({ owner, name }, revision, signal),
  extras: { history: ({ past }, signal) => get("/locks/history", { owner, name, cursor: past, limit: 25 }, signal) },
  render: ({ locks, nextCursor, history, published }, query) => [
    inState(locks, "releasing").slice(0, 3).map((hold) => stuck(hold, locks, { cutShort: nextCursor, commands: true })),
    card("Holders and queue",
      [locks.length ? claims(locks) : noClaims(published), pager(query, nextCursor), ifHung(inState(locks, "held"))],
      canOn("fleetlocks:freeze", { owner }) && !inState(locks, "frozen").length && button("Freeze", () => freeze(`${owner}/${name}`), "small")),
    valueCard(published, [...locks, ...(history?.holds ?? [])]),
    timelineCard(locks, history, laneOf, (claim) => (claim.redacted ? muted(laneOf(claim)) : runName(claim.run))),
    (history?.holds?.length > 0 || history?.cut) && card("History", [
      history.holds.length ? pastHolds(history.holds) : empty("No ended holds found", "The history of this lock is not complete."),
      pager(query, history.nextCursor, "past"), ifCut(history)]),
  ],
});

const claims = (rows) => table(["State", "Run", "Token", "Age", "Note", ""], rows,
  (r) => [stateBadge(r), claimant(r), token(r), age(r.since), note(r), action(r)],
  rowKey);

const laneOf = (claim) => (claim.redacted ? `a run of ${claim.tenant}` : claim.run);

// Whoever may not read a lock's value is not shown its holds either, and so cannot be told that it is free.
const noClaims = ({ problem }) => (problem?.status === 403
  ? empty("You may not see this lock", "Your roles cover neither its owner nor a tenant that it is exported to.")
  : empty("This lock is free", "That is, it has no hold, wait or freeze that your roles let you see."));

const ifHung = ([holder]) => holder && !holder.redacted && h("footer",
  "A held lock cannot be forced. If its run hangs, stop the build or interrupt the run. The lock then turns releasing, and can be forced once its holder's lease has lapsed.",
  h("code.command", command("varroactl runs interrupt", holder.run, { tenant: holder.tenant })));

const ifCut = ({ cut, completeSince }) => cut && h("footer",
  "Holds that ended up to ", at(completeSince), " may be missing: newer ones have pushed them out of the history.");

function ending(r) {
  const clean = r.granted ? r.ending === "released" && !r.releasingSeconds : r.ending === "withdrawn";
  return h("div",
    badge(clean ? "plain" : "warn", !r.granted && r.ending === "withdrawn" ? "Gave up" : sentence(r.ending)),
    r.endedBy && h("small", "by ", h("bdi", r.endedBy)),
    r.reason && h("small.prose", r.reason));
}

const heldFor = (r) => (r.granted
  ? h("div", exactSpan(r.heldSeconds), r.releasingSeconds > 0 && h("small.nowrap", `${exactSpan(r.releasingSeconds)} releasing`))
  : muted("Never"));

const pastHolds = (holds) => table(["Ending", "Run", "Token", "Waited", "Held", "Ended", "Note"], holds,
  (r) => [ending(r), claimant(r), token(r), exactSpan(r.waitedSeconds), heldFor(r), ago(r.ended), note(r)],
  (r) => r.token || `${r.ended} ${r.run}`);
