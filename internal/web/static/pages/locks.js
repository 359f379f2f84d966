import { can, get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { age, button, card, choice, empty, field, head, lockHref, notice, pager, poolHref, row, textBox } from "../parts.js";
import { action, byLock, claimant, inState, lockChanged, lockKey, lockLink, note, rowKey, stateBadge, stuck, token } from "./claims.js";
import { freeze } from "./freezes.js";
import { learnOwners } from "./imports.js";
import { timelineCard } from "./timeline.js";

// The page asks for, and draws, this much however many locks there are.
const pageRows = 100;
const rowsOfLock = 4;
const stuckShown = 3;
const patternsShown = 5;

const columns = ["Lock", "State", "Run", "Token", "Age", "Note", ""];

export const locksPage = () => ({
  title: "Locks",
  about: "Who holds what, and who is waiting.",
  filters: (query) => [
    field("Name contains", textBox("contains", query.contains, { type: "search", placeholder: "Any" })),
    field("Owner", textBox("owner", query.owner, { placeholder: "Any" })),
    field("State", choice("state", query.state, [["", "Any"], ["releasing", "Releasing"], ["waiting", "With a queue"], ["held", "Held"], ["reserved", "Reserved"], ["frozen", "Frozen"]])),
  ],
  load: async ({ owner, contains, state, cursor }, signal) => {
    const [list, frozen] = await Promise.all([
      get("/locks", { owner, contains, state, cursor, limit: pageRows }, signal),
      // A filter or a later page can leave out a pattern that covers the very locks that are looked for.
      (contains || state || cursor) && get("/locks", { owner, state: "frozen", limit: pageRows }, signal),
    ]);
    await learnOwners(list.locks, signal);
    const shown = new Set(list.locks.map(lockKey));
    return { ...list, patterns: frozen ? frozen.locks.filter((r) => r.kind === "pattern" && !shown.has(lockKey(r))) : [] };
  },
  changed: ({ revision }, { owner }, signal) => lockChanged({ owner }, revision, signal),
  extras: {
    // A releasing lock must show whichever page it is on.
    releasing: ({ owner, contains }, signal) => get("/locks", { owner, contains, state: "releasing" }, signal),
    history: ({ owner }, signal) => get("/locks/history", { owner, limit: 200 }, signal),
  },
  render: ({ locks, nextCursor, patterns, releasing, history }, query) => [
    attention(releasing),
    patterns.length > 0 && notice("cold", "Some locks are frozen by a pattern",
      patterns.slice(0, patternsShown).map((r) => h("span.cause", lockLink(r), " ", h("bdi", r.note))),
      h("a", { href: "#/locks?state=frozen" }, "List all the freezes.")),
    card("Holds and queues",
      [locks.length ? h("table.locks", head(columns), groups(locks, nextCursor)) : nothing(query, nextCursor), pager(query, nextCursor)],
      can("fleetlocks:freeze") && button("Freeze locks", () => freeze(), "small")),
    timelineCard(locks, history, (claim) => claim.lock.includes(query.contains ?? "") && lockKey(claim), lockLink),
  ],
});

function attention(releasing) {
  const holds = byLock(releasing?.locks ?? []).flatMap((rows) => inState(rows, "releasing").map((hold) => [hold, rows]));
  holds.sort(([, a], [, b]) => b.length - a.length);
  const more = holds.length - stuckShown;
  const all = h("a", { href: "#/locks?state=releasing" }, "List all that are releasing.");
  return [
    holds.slice(0, stuckShown).map(([hold, rows]) => stuck(hold, rows, { cutShort: releasing.nextCursor })),
    releasing?.problem && h("div.unless-stale", notice("warn", "Could not look for releasing locks", h("span.cause", releasing.problem.message), "This page keeps trying.")),
    more > 0 && notice("bad", `${releasing.nextCursor ? "At least " : ""}${count(more, "more hold")} releasing`, all),
    more <= 0 && releasing?.nextCursor && notice("warn", "Not every lock was searched", all),
  ];
}

function groups(locks, cutShort) {
  return byLock(locks).map((rows, i, all) => {
    const [first] = rows;
    const hidden = rows.length - rowsOfLock;
    const goesOn = cutShort && i === all.length - 1;
    return h("tbody", { key: lockKey(first), class: inState(rows, "releasing").length > 0 && "releasing" },
      rows.slice(0, rowsOfLock).map((r) => row(columns,
        [r === first && lockLink(r), stateBadge(r), claimant(r), token(r), age(r.since), note(r), action(r, r === first && r.kind !== "pool")],
        { key: rowKey(r), class: r.state })),
      hidden > 0 && h("tr", h("td"), h("td", { colspan: columns.length - 1 }, h("a", { href: (first.kind === "pool" ? poolHref : lockHref)(first) }, `and ${goesOn ? "at least " : ""}${hidden} more`))));
  });
}

function nothing({ owner, contains, state, cursor }, more) {
  if (more) return empty("No match so far", "There are more locks to search. Go to the next page, or name an owner.");
  if (owner || contains || state || cursor) {
    return empty("No lock matches", "Capitals matter. A lock that no one holds or waits for is not listed, though a pattern may freeze it. ",
      !owner && "To see a lock that another tenant exports to yours, name its owner. ", h("a", { href: "#/locks" }, "Clear the filters."));
  }
  return empty("Every lock that you may see is free", "A lock shows here as soon as a run takes it:",
    h("code.command", "varroactl --tenant demo locks run hello -- sleep 60"));
}
