// The Cluster page's card of cells.

import { h } from "../dom.js";
import { ago, badge, card, empty, muted, pager, table } from "../parts.js";

/**
 * @typedef {object} Cell
 * @property {string} cell
 * @property {string} instance
 * @property {string | null} lastHeartbeat
 * @property {string} version
 * @property {string[]} tenants
 * @property {string} [obstacle]
 */

const shownTenants = 8;

/** @param {Cell} c */
const cellRow = (c) => [
  h("div", h("span.name", c.cell), c.instance && h("small.mono", c.instance)),
  h("div", c.obstacle ? [badge("warn", "Starts no builds"), h("small.prose", c.obstacle)] : badge("good", "Ready")),
  c.lastHeartbeat ? ago(c.lastHeartbeat) : muted("None known"),
  c.version && h("span.mono", c.version),
  c.tenants.length > 0 && h("span.prose", c.tenants.slice(0, shownTenants).join(", "),
    c.tenants.length > shownTenants && muted(` and ${c.tenants.length - shownTenants} more`)),
];

/**
 * Shows no old rows beside a problem: they would call a cell ready that may not be.
 * @param {{cells?: Cell[], nextCursor?: string, problem?: import("../api.js").Refusal} | undefined} list
 * @param {Record<string, string>} query
 */
export function cellsCard(list, query) {
  if (!list || list.problem?.status === 403) return null;
  const { cells, nextCursor, problem } = list;
  if (problem) return card("Cells", empty("The cells cannot be listed", h("span.cause", `${problem.code}: ${problem.message}`)));
  return card("Cells", [
    cells.length
      ? table(["Cell", "Builds", "Heartbeat", "Version", "Tenants"], cells, cellRow, (c) => c.cell)
      : empty("No cells", "A cell shows here once it has a Placement, or its mite sends a heartbeat."),
    pager(query, nextCursor),
  ]);
}
