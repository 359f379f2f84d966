import { get, path, queryOf } from "../api.js";
import { h } from "../dom.js";
import { badge, buildLink, card, empty, facts, field, jobLink, muted, pager, redacted, table, textBox } from "../parts.js";
import { loadRuns, runTable } from "./runs.js";

export const tenantFilter = (query) => field("Tenant", textBox("tenant", query.tenant, { placeholder: "Any" }));

const otherEnd = (edge) => (edge.job ? jobLink(edge.tenant, edge.job) : redacted(edge.tenant, "job"));
const grantMissing = (edge) => !edge.granted && badge("bad", "grant missing");

export const jobsPage = () => ({
  title: "Jobs",
  about: "Every job that has had a run, or declares a trigger.",
  filters: tenantFilter,
  load: ({ tenant, cursor }, signal) => get("/jobs", { tenant, cursor, limit: 100 }, signal),
  render: ({ jobs, nextCursor }, query) => h("section.card",
    jobs.length
      ? table(["Job", "Last run", "Last success", "Upstream"], jobs,
        (j) => [
          jobLink(j.tenant, j.job), buildLink(j.lastRun) ?? muted("Never"), buildLink(j.lastSuccessful && { ...j.lastSuccessful, state: "" }),
          j.dependencies.upstream.map((edge) => h("span.pair", otherEnd(edge), grantMissing(edge))),
        ],
        (j) => j.jobPath)
      : empty("No jobs", query.tenant ? "The tenant must match exactly. " : "", "A job shows here after its first run, or once its cell exports its trigger."),
    pager(query, nextCursor)),
});

export const jobPage = (tenant, job) => ({
  title: `${tenant}/${job}`,
  parent: ["Jobs", "#/jobs"],
  missing: "A job is known once it has had a run, or a trigger names it.",
  async load(_, signal) {
    const [found, { runs }] = await Promise.all([get(path`/jobs/${tenant}/${job}`, {}, signal), loadRuns({ tenant, job, limit: 15 }, signal)]);
    return { ...found, runs };
  },
  render: ({ lastRun, lastSuccessful, dependencies, runs }) => [
    h("section.card", h("div.padded", facts({
      Tenant: tenant,
      "Last run": buildLink(lastRun) ?? muted("Never"),
      "Last success": buildLink(lastSuccessful) ?? muted("Never"),
    }))),
    card("Triggers", triggers(dependencies), h("a.button.small", { href: `#/graph${queryOf({ tenant })}` }, "Show the graph")),
    card("Recent runs",
      runs.length ? runTable(runs) : empty("No runs yet", "Its builds show here once it is triggered, or its cell reports one."),
      runs.length > 0 && h("a.button.small", { href: `#/runs${queryOf({ tenant, job })}` }, "All runs")),
  ],
});

function triggers({ upstream, downstream }) {
  const edges = [...upstream.map((edge) => ["Upstream", edge]), ...downstream.map((edge) => ["Downstream", edge])];
  if (!edges.length) return empty("No triggers", "To start a job after another tenant's, give it a ", h("code", "varroaUpstream"), " trigger in its items entry.");
  return [
    table(["Direction", "Job", "Threshold", "Grant", "Last run"], edges, ([direction, edge]) => [
      h("strong", direction),
      otherEnd(edge),
      edge.result === "SUCCESS" ? edge.result : [edge.result, muted(" or better")],
      grantMissing(edge) || muted("Granted"),
      buildLink(edge.lastRun) || muted(edge.job && !edge.lastRun ? "None in 30 days" : "Hidden"),
    ]),
    edges.some(([, edge]) => !edge.granted) && h("footer",
      "A trigger with its grant missing starts nothing. The producing Team must list the job, with the subscriber as a caller, under ", h("code", "spec.pipelines.exports"), "."),
  ];
}
