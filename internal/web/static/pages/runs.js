import { get, path } from "../api.js";
import { toast } from "../dialog.js";
import { h } from "../dom.js";
import { sentence, size, span } from "../format.js";
import {
  age, ago, at, badge, buildLink, button, card, choice, empty, facts, field, isWebAddress, jobLink, muted, notice, pager, redacted, runBadge, runHref, table, textBox,
} from "../parts.js";
import { cancelButton, learnWhoCancels, requesterName, runTitle } from "./cancel.js";

/** @typedef {import("./cancel.js").Run} Run */

const states = ["pending", "queued", "running", "interrupted", "completed"];
const results = ["SUCCESS", "UNSTABLE", "FAILURE", "ABORTED", "NOT_BUILT", "INTERRUPTED", "TRIGGER_FAILED"];

/** @param {string[]} values */
const anyOf = (values) => [["", "Any"], ...values.map((value) => [value, sentence(value)])];

/**
 * Loads a page of runs for runTable.
 * @param {Record<string, string | number>} query
 * @param {AbortSignal} signal
 */
export async function loadRuns(query, signal) {
  const page = await get("/runs", query, signal);
  await learnWhoCancels(page.runs, signal);
  return page;
}

export const runsPage = () => ({
  title: "Runs",
  about: "The fleet's builds, newest first.",
  filters: (query) => [
    field("Tenant", textBox("tenant", query.tenant, { placeholder: "Any" })),
    field("Job", textBox("job", query.job, { placeholder: "Any" })),
    field("State", choice("state", query.state, anyOf(states))),
    field("Result", choice("result", query.result, anyOf(results))),
  ],
  load: async ({ tenant, job, state, result, cursor }, signal) =>
    (job && !tenant ? {} : loadRuns({ tenant, job, state, result, cursor, limit: 50 }, signal)),
  render: ({ runs, nextCursor, completeSince }, query) => h("section.card",
    !runs ? empty("Name the job's tenant too", "A job's path is unique only within its tenant.") :
    runs.length ? runTable(runs) : empty("No runs", Object.values(query).some(Boolean)
      ? ["The tenant and the job must match exactly. ", h("a", { href: "#/runs" }, "Clear the filters.")]
      : "A build shows here once it is triggered through Varroa, or its cell reports it."),
    completeSince && h("footer", "Some runs from before ", at(completeSince), " were deleted to make room."),
    pager(query, nextCursor)),
});

function duration({ startedAt, endedAt, state }) {
  if (startedAt && endedAt) return span((Date.parse(endedAt) - Date.parse(startedAt)) / 1000);
  return startedAt && state === "running" && age(startedAt);
}

/** @param {Run} run */
const isStopping = (run) => run.cancelled && run.state !== "completed";

/** @param {Run} run */
const status = (run) => h("span.pair", runBadge(run), isStopping(run) && badge("warn", "Stopping"));

/**
 * The recorder's reason for a run that a cancel has ended only repeats the cancellation.
 * @param {Run} run
 */
const ownReason = (run) => !(run.cancelled && run.result === "ABORTED") && run.reason;

/** @param {import("./cancel.js").Cancellation} cancellation */
const cancelledBy = ({ by, reason }) => `Cancelled by ${requesterName(by)}${reason ? `: ${reason}` : ""}`;

/** @param {Run} run */
const remarks = (run) => [run.summary || ownReason(run), run.cancelled && cancelledBy(run.cancelled), run.waitingFor && `Waiting: ${run.waitingFor}`]
  .filter(Boolean).map((text) => h("span.prose", text));

export const runTable = (runs) => table(["Build", "Status", "Created", "Took", "Summary", ""], runs,
  (r) => [
    h("div",
      h("a.name", { href: runHref(r.runId) }, muted(`${r.tenant}/`), `${r.job} #${r.buildNumber}`),
      r.triggeredBy && h("small", "by ", h("bdi", requesterName(r.triggeredBy)))),
    status(r), ago(r.createdAt), duration(r), remarks(r), cancelButton(r),
  ],
  (r) => r.runId);

/** @param {Run} run */
function cancelNotice(run) {
  const asked = [h("span.cause", cancelledBy(run.cancelled)), "That was at ", at(run.cancelled.at), ". "];
  if (isStopping(run)) {
    return notice("warn", "Stopping", asked, `The run keeps its locks until cell ${run.cell} reports that the build has stopped. If this lasts, see on the `,
      h("a", { href: "#/cluster" }, "Cluster page"), " whether the cell's mite is silent, or reports no version and is too old to stop builds.");
  }
  return run.result === "ABORTED" ? notice("info", "Cancelled", asked) : notice("warn", "The cancel did not stop it", asked, `It ended as ${run.result}.`);
}

const causes = { trigger: "A trigger call", upstream: "An upstream trigger", recorded: "Its own cell or service" };

export const runPage = (id) => ({
  title: "Build",
  titleOf: runTitle,
  parent: ["Runs", "#/runs"],
  missing: "Only a recorded run has a page, and only if your roles cover it or its job is exported to your tenant. A script can take locks without recording its run.",
  async load({ cursor }, signal) {
    const run = await get(path`/runs/${id}`, {}, signal);
    await learnWhoCancels([run], signal);
    if (!cursor) return run;
    const { downstream, nextCursor } = await get(path`/runs/${id}/downstream`, { cursor, limit: 100 }, signal);
    return { ...run, downstream, downstreamCursor: nextCursor };
  },
  render: (run, query) => [
    run.waitingFor && notice("info", "Why it is still pending", h("span.cause", run.waitingFor[0].toUpperCase() + run.waitingFor.slice(1))),
    run.cancelled && cancelNotice(run),
    ownReason(run) && notice(run.state === "interrupted" ? "warn" : "bad", sentence(run.result ?? run.state), h("span.cause", run.reason)),
    card("Summary",
      h("div.padded",
        run.summary ? h("p.summary", run.summary) : h("p.muted", "No summary. A pipeline sets one with ", h("code", "varroa.summary(text)"), "."),
        facts({
          Status: status(run),
          Job: jobLink(run.tenant, run.job),
          Cause: causes[run.cause],
          "Started by": run.triggeredBy && requesterName(run.triggeredBy),
          Cell: run.cell,
          Took: duration(run),
          Created: at(run.createdAt),
          Ended: run.endedAt && at(run.endedAt),
          "Run id": h("span.mono", run.runId),
        })),
      h("span.pair",
        isWebAddress(run.url) && h("a.button.small", { href: run.url, rel: "noreferrer" }, "Open in Jenkins"),
        cancelButton(run))),
    h("div.columns",
      card("Run links", [links(run), pager(query, run.downstreamCursor)]),
      h("div.stack",
        card("Artifacts", artifacts(run)),
        run.parameters && card("Parameters", table(["Name", "Value"], Object.entries(run.parameters), (pair) => pair.map((text) => h("span.mono", text)))))),
  ],
});

const link = (l) => h("li", { key: l.runId },
  l.runId ? [jobLink(l.tenant, l.jobPath.slice(l.tenant.length + 1)), buildLink(l)] : redacted(l.tenant, "run"));

const links = ({ upstream, downstream }) => h("div.padded",
  h("h3", "Triggered by"),
  upstream ? h("ul.links", link(upstream)) : h("p.muted", "No other run."),
  h("h3", "Downstream"),
  downstream.length ? h("ul.links", downstream.map(link)) : h("p.muted", "It has started no other run."));

async function download(run, artifact) {
  try {
    const { url } = await get(path`/runs/${run.runId}/artifact`, { path: artifact.path });
    if (isWebAddress(url)) location.assign(url);
  } catch (problem) {
    toast(`${problem.code}: ${problem.message}`);
  }
}

function artifacts(run) {
  if (!run.artifacts.length) return empty("No artifacts", "The files that a build archives are listed here once it completes.");
  return table(["Path", "Size", ""], run.artifacts, (a) => [
    h("div", h("span.mono", a.path), h("small.mono", { title: a.sha256 }, `sha256 ${a.sha256.slice(0, 16)}…`)),
    h("span.nowrap", size(a.size)),
    button("Download", () => download(run, a), "small", a.path),
  ]);
}
