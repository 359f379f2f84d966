// The list of pools, and a pool's own page, which shows more of the same.

import { get, queryOf, Refusal } from "../api.js";
import { h } from "../dom.js";
import { count, sentence } from "../format.js";
import { age, card, choice, empty, field, muted, pager, poolHref, table, textBox } from "../parts.js";
import { action, claimant, lockChanged, note, rowKey, stateBadge } from "./claims.js";
import { historyCard } from "./history.js";
import { isForeign, learnOwners } from "./imports.js";
import { matches, memberStates, memberTable, useBar } from "./members.js";

/**
 * @typedef {object} Pool
 * @property {string} pool OWNER/NAME
 * @property {string} owner
 * @property {string} name
 * @property {import("./members.js").Member[]} members
 * @property {number} waiting
 * @property {import("./claims.js").Claim[]} queue its first waiters, which the page reads apart
 */

/** @typedef {{members: number, waiters: number}} Room how many rows of one pool a page draws */

const poolsShown = 10;
const inList = { members: 8, waiters: 5 };
const onOwnPage = { members: 100, waiters: 50 };

const memberFilters = (query) => [
  field("Member contains", textBox("contains", query.contains, { type: "search", placeholder: "Any", title: "In its name, labels, description, run or user" })),
  field("State", choice("state", query.state, [["", "Any"], ...memberStates.map((state) => [state, sentence(state)])])),
];

export const poolsPage = () => ({
  title: "Pools",
  about: "Sets of locks, of which a run asks for any that is free.",
  filters: (query) => [memberFilters(query), field("Owner", textBox("owner", query.owner, { placeholder: "Any" }))],
  load: ({ owner, cursor }, signal) => loadPools({ owner, cursor }, inList, signal),
  changed,
  render: ({ pools, nextCursor }, query) => [
    pools.map((pool) => h("section.card", { key: pool.pool, "aria-label": pool.pool },
      h("header", h("h2", h("a.name", { href: poolHref(pool) }, muted(`${pool.owner}/`), pool.name)), size(pool)),
      useBar(pool.members), members(pool, query, inList), pool.waiting > 0 && queue(pool, inList))),
    pools.length === 0 && h("section.card", noPools(query, nextCursor)),
    pager(query, nextCursor),
  ],
});

export const poolPage = (owner, name) => ({
  title: `${owner}/${name}`,
  parent: ["Pools", "#/pools"],
  missing: "Its Team may have changed, or may export none of its members to your tenants.",
  filters: memberFilters,
  load: async (_, signal) => {
    const list = await loadPools({ owner, name }, onOwnPage, signal);
    if (!list.pools.length) throw new Refusal(404, "NOT_FOUND", `there is no pool ${owner}/${name} that you may see`);
    return list;
  },
  changed,
  extras: { history: ({ past }, signal) => get("/locks/history", { owner, name, cursor: past, limit: 25 }, signal) },
  render: ({ pools: [pool], history }, query) => [
    card("Members", [useBar(pool.members), members(pool, query, onOwnPage)], size(pool)),
    card("Queue", pool.waiting ? queue(pool, onOwnPage) : empty("No one waits for this pool")),
    historyCard(history?.holds && { ...history, holds: history.holds.filter((r) => r.kind === "pool") }, query),
  ],
});

/**
 * @param {{owner?: string, name?: string, cursor?: string}} scope
 * @param {Room} room
 * @param {AbortSignal} signal
 */
async function loadPools(scope, room, signal) {
  // Pools come with no revision. This one is read first, so that any change which they lack is an event after it.
  const { revision } = await get("/locks", { owner: scope.owner, state: "reserved", limit: 1 }, signal);
  const list = await get("/pools", { ...scope, limit: poolsShown }, signal);
  const withQueue = async (pool) => {
    const query = { owner: pool.owner, name: pool.name, state: "waiting", limit: room.waiters };
    const rows = pool.waiting ? (await get("/locks", query, signal)).locks : [];
    return { ...pool, queue: rows.filter((r) => r.kind === "pool") };
  };
  const [pools] = await Promise.all([
    Promise.all(list.pools.map(withQueue)),
    learnOwners(list.pools.map(({ owner, members: [first] }) => ({ owner, lock: `${owner}/${first.name}` })), signal),
  ]);
  return { ...list, pools, revision };
}

/**
 * An importer hears of other tenants' holds only if it names the owner.
 * @param {{pools: Pool[], revision: number}} data
 */
function changed({ pools, revision }, _, signal) {
  const owners = [...new Set(pools.map((pool) => pool.owner))];
  return lockChanged({ owner: owners.length === 1 && owners[0] }, revision, signal);
}

/** @param {Pool} pool */
const size = (pool) => muted(count(pool.members.length, "member"), isForeign(pool.owner) && " exported to you",
  pool.waiting > 0 && ` · ${pool.waiting.toLocaleString()} waiting`);

/**
 * @param {Pool} pool
 * @param {{contains?: string, state?: string}} filter
 * @param {Room} room
 */
function members(pool, { contains, state }, room) {
  const matching = pool.members.filter((member) => matches(member, { contains, state }));
  const shown = matching.slice(0, room.members);
  const cut = matching.length - shown.length;
  const filtered = pool.members.length - matching.length;
  return [
    shown.length > 0 && memberTable(pool.owner, shown),
    cut + filtered > 0 && h("footer",
      filtered > 0 && `The filters leave out ${count(filtered, "member")}. `,
      cut > 0 && [`Not shown: ${count(cut, "more member")}. `,
        room === inList ? h("a", { href: poolHref(pool) + queryOf({ contains, state }) }, "Open the pool.") : "Narrow the filters to find one."]),
  ];
}

/**
 * @param {Pool} pool
 * @param {Room} room
 */
function queue(pool, room) {
  const hidden = pool.waiting - pool.queue.length;
  return [
    pool.queue.length > 0 && h("div.queue", table(["Queue", "Run", "Age", "Note", ""], pool.queue,
      (r) => [stateBadge(r), claimant(r), age(r.since), note(r), action(r)], rowKey)),
    hidden > 0 && h("footer", `Not shown: ${count(hidden, "more waiter")}`, pool.queue.length < room.waiters && ", whose runs you may not read", "."),
  ];
}

function noPools({ owner, cursor }, more) {
  if (more) return empty("No pool so far", "There are more to search. Go to the next page, or name an owner.");
  if (owner || cursor) return empty("No pool matches", "The owner must match exactly. ", h("a", { href: "#/pools" }, "Clear the filters."));
  return empty("There is no pool that you may see", "A Team lists its pools under ", h("code", "spec.locks.pools"), ".");
}
