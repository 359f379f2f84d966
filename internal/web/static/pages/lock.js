import { get } from "../api.js";
import { h } from "../dom.js";
import { command } from "../format.js";
import { age, button, card, empty, muted, pager, runName, table } from "../parts.js";
import { action, claimant, inState, lockChanged, note, rowKey, stateBadge, stuck, token } from "./claims.js";
import { freeze } from "./freezes.js";
import { historyCard } from "./history.js";
import { canOn, learnOwners } from "./imports.js";
import { reserveButton } from "./reservations.js";
import { timelineCard } from "./timeline.js";
import { loadPublished, valueCard } from "./value.js";

// A list by name also has the rows of a pool of that name, which has its own page.
const withoutPool = (rows) => rows.filter((r) => r.kind !== "pool");

export const lockPage = (owner, name) => ({
  title: `${owner}/${name}`,
  parent: ["Locks", "#/locks"],
  load: async ({ cursor }, signal) => {
    const lock = `${owner}/${name}`;
    const list = await get("/locks", { owner, name, cursor, limit: 200 }, signal);
    // The value is read after the list, so that any later write is an event after the list's revision.
    const [published] = await Promise.all([
      loadPublished(lock, signal), learnOwners([...list.locks, { owner, lock }], signal)]);
    return { ...list, locks: withoutPool(list.locks), published };
  },
  changed: ({ revision }, _, signal) => lockChanged({ owner, name }, revision, signal),
  extras: {
    history: async ({ past }, signal) => {
      const history = await get("/locks/history", { owner, name, cursor: past, limit: 25 }, signal);
      return { ...history, holds: withoutPool(history.holds) };
    },
  },
  render: ({ locks, nextCursor, history, published }, query) => [
    inState(locks, "releasing").slice(0, 3).map((hold) => stuck(hold, locks, { cutShort: nextCursor, commands: true })),
    card("Holders and queue",
      [locks.length ? claims(locks) : noClaims(published, nextCursor || query.cursor), pager(query, nextCursor), ifHung(inState(locks, "held"))],
      published.problem?.status !== 403 && buttons({ owner, name, lock: `${owner}/${name}` }, locks)),
    valueCard(published, [...locks, ...(history?.holds ?? [])]),
    timelineCard(locks, history, laneOf, (claim) => (laneOf(claim) === claim.run ? runName(claim.run) : muted(laneOf(claim)))),
    historyCard(history, query),
  ],
});

const buttons = (target, rows) => h("span.pair",
  !inState(rows, "reserved", "frozen").length && reserveButton(target),
  canOn("fleetlocks:freeze", target) && !inState(rows, "frozen").some((r) => r.kind !== "pattern")
    && button("Freeze", () => freeze(target.lock), "small"));

const claims = (rows) => table(["State", "Run", "Token", "Age", "Note", ""], rows,
  (r) => [stateBadge(r), claimant(r), token(r), age(r.since), note(r), action(r)],
  rowKey);

function laneOf(claim) {
  if (claim.state === "reserved" || claim.reserveSeconds > 0) return "reservations";
  return claim.redacted ? `a run of ${claim.tenant}` : claim.run;
}

function noClaims({ problem }, paged) {
  // Whoever may not read a lock's value is not shown its holds either, and so cannot be told that it is free.
  if (problem?.status === 403) return empty("You may not see this lock", "Your roles cover neither its owner nor a tenant that it is exported to.");
  if (paged) return empty("Nothing on this page", "The lock's rows are on another.");
  return empty("This lock is free", "That is, it has no hold, wait, reservation or freeze that your roles let you see.");
}

const ifHung = ([holder]) => holder && !holder.redacted && h("footer",
  "A held lock cannot be forced. If its run hangs, stop the build or interrupt the run. The lock then turns releasing, and can be forced once its holder's lease has lapsed.",
  h("code.command", command("varroactl runs interrupt", holder.run, { tenant: holder.tenant })));
