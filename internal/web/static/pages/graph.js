// Draws the fleet's upstream triggers. A job has at most one, so the graph is a forest, but for
// the edge that closes a cycle.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, sentence, shorten } from "../format.js";
import { card, empty, jobHref, notice, runTone } from "../parts.js";
import { tenantFilter } from "./jobs.js";

const maxPages = 20;
const maxNodes = 400;
const box = { width: 208, height: 52, column: 330, row: 68, margin: 24 };

export const graphPage = () => ({
  title: "Dependencies",
  about: "Each arrow leads from a job to one that starts after it.",
  filters: tenantFilter,
  async load(_, signal) {
    const jobs = [];
    let cursor = "";
    for (let page = 0; page === 0 || (cursor && page < maxPages); page++) {
      const answer = await get("/jobs", { cursor }, signal);
      jobs.push(...answer.jobs);
      cursor = answer.nextCursor;
    }
    return { jobs, cursor };
  },
  render({ jobs, cursor }, { tenant }) {
    const all = connect(jobs, tenant);
    if (!all.length) {
      return h("section.card", empty("No dependencies", tenant && "The tenant must match exactly. ",
        "To start a job after another tenant's, give it a ", h("code", "varroaUpstream"), " trigger in its items entry."));
    }
    const nodes = layOut(all);
    return [
      cursor && notice("warn", `Only the first ${count(jobs.length, "job")} were read`, "A job's own page shows all of its triggers."),
      nodes.length < all.length && notice("warn", `${nodes.length} of ${count(all.length, "job")} are drawn`, "Name a tenant to see its part."),
      card("Graph", h("div.graph", { tabindex: 0, role: "group", "aria-label": "The graph" }, draw(nodes)),
        h("ul.legend", h("li.granted", "Granted"), h("li.missing", "Grant missing"))),
    ];
  },
});

// connect returns the jobs at either end of a trigger that touches the tenant, or of any.
function connect(jobs, tenant) {
  const keyOf = (j) => JSON.stringify([j.tenant, j.job]);
  const listed = new Map(jobs.map((j) => [keyOf(j), j]));
  const nodes = new Map();
  const nodeOf = (j) => {
    if (!nodes.has(keyOf(j))) nodes.set(keyOf(j), { tenant: j.tenant, job: j.job, lastRun: listed.get(keyOf(j))?.lastRun, children: [] });
    return nodes.get(keyOf(j));
  };
  for (const job of jobs) {
    const [edge] = job.dependencies.upstream;
    if (edge && (!tenant || tenant === job.tenant || tenant === edge.tenant)) {
      const parent = nodeOf(edge);
      parent.children.push(Object.assign(nodeOf(job), { parent, edge }));
    }
  }
  return [...nodes.values()];
}

// layOut gives each leaf a row, and puts a job level with the middle of its subscribers.
function layOut(all) {
  const placed = [];
  let rows = 0;
  const place = (node, depth) => {
    if (node.x !== undefined || placed.length === maxNodes) return false;
    node.x = box.margin + depth * box.column;
    placed.push(node);
    const below = node.children.filter((child) => place(child, depth + 1));
    node.y = below.length ? (below[0].y + below.at(-1).y) / 2 : box.margin + box.row * rows++;
    return true;
  };
  const plant = (root) => {
    place(root, 0);
    rows += 0.3;
  };
  all.filter((node) => !node.parent).forEach(plant);
  // What is left hangs from a cycle, which is cut where a walk upwards first meets itself.
  for (let node of all) {
    if (node.x !== undefined || placed.length === maxNodes) continue;
    for (const seen = new Set(); !seen.has(node); node = node.parent) seen.add(node);
    plant(node);
  }
  return placed;
}

function draw(nodes) {
  const width = Math.max(...nodes.map((n) => n.x)) + box.width + box.margin;
  const height = Math.max(...nodes.map((n) => n.y)) + box.height + box.margin;
  return h("svg", { width, height }, nodes.filter((n) => n.parent?.x !== undefined).map(arrow), nodes.map(jobBox));
}

function arrow({ parent, edge, x, y }) {
  const [fromX, fromY, toY] = [parent.x + box.width, parent.y + box.height / 2, y + box.height / 2];
  const forward = parent.x < x;
  const bend = fromX + 14;
  const line = forward
    ? `M${fromX} ${fromY}C${bend + 8} ${fromY} ${bend - 8} ${toY} ${bend + 18} ${toY}H${x - 6}`
    : `M${fromX} ${fromY}h12V${Math.max(parent.y, y) + box.height + 9}H${x - 16}V${toY}H${x - 6}`;
  return h(`g.edge.${edge.granted ? "granted" : "missing"}`,
    h("path.line", { d: line }),
    h("path.tip", { d: `M${x} ${toY}l-8 -4.5v9z` }),
    forward && h("text", { x: x - 12, y: toY - 7, "text-anchor": "end" }, edge.granted ? edge.result : "grant missing"));
}

function jobBox({ tenant, job, lastRun, edge, x, y }) {
  const status = lastRun?.state && `#${lastRun.buildNumber} ${sentence(lastRun.result || lastRun.state)}`;
  const label = [`${tenant}/${job ?? ""}`, status, edge && `after ${edge.jobPath ?? edge.tenant} at ${edge.result}`, edge?.granted === false && "grant missing"];
  return h("svg:a.job", { href: job && jobHref(tenant, job), transform: `translate(${x} ${y})` },
    h("title", label.filter(Boolean).join(", ")),
    h("rect", { width: box.width, height: box.height, rx: 8 }),
    h(`circle.${runTone(lastRun ?? {})}`, { cx: 17, cy: 19, r: 4 }),
    h("text.title", { x: 30, y: 23 }, shorten(job ?? "A hidden job", 22)),
    h("text", { x: 30, y: 40 }, shorten([tenant, status].filter(Boolean).join(" · "), 28)));
}
