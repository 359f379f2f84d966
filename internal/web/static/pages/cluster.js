import { get } from "../api.js";
import { h } from "../dom.js";
import { count, sentence } from "../format.js";
import { at, badge, card, empty, muted, notice, pager, runName, table } from "../parts.js";

export const clusterPage = () => ({
  title: "Cluster",
  about: "The recorder's nodes, as this one sees them.",
  load: (_, signal) => get("/cluster", {}, signal),
  render: (cluster) => [
    health(cluster),
    card("Nodes",
      table(["Node", "Role", "Health", "Term", "Applied", "Lag", "Version"], cluster.nodes, (n) => {
        const figure = (value) => n.role !== "unreachable" && value.toLocaleString();
        return [
          h("div", h("span.name", n.id), h("small.mono", n.address)),
          sentence(n.role),
          h("div", n.ready ? badge(n.problem ? "warn" : "good", "Ready") : badge("bad", "Not ready"), n.problem && h("small.prose", n.problem)),
          figure(n.term), figure(n.appliedIndex), figure(n.lag), n.version && h("span.mono", n.version),
        ];
      }, (n) => `${n.id} ${n.incarnation}`),
      h("span.mono.muted", { title: "The cluster's id" }, cluster.clusterId)),
  ],
});

function health({ leader, paused, nodes }) {
  const voters = nodes.filter((n) => n.voter);
  const ready = voters.filter((n) => n.ready).length;
  const quorum = Math.floor(voters.length / 2) + 1;
  if (!leader) {
    return notice("bad", "No leader", `No lock can be taken, renewed or released until ${quorum} of ${count(voters.length, "voter")} reach each other. Start the nodes that are down, with their disks.`);
  }
  if (paused) return notice("warn", "Paused", "After a restore or a recovery, no lock is granted until you run:", h("code.command", "varroactl cluster resume"));
  const standing = `${leader} leads, and ${ready} of ${count(voters.length, "voter")} are ready. ` +
    (ready > quorum ? `The cluster can lose ${count(ready - quorum, "node")}.` : "The loss of one more would stop the cluster.");
  return nodes.every((n) => n.ready && !n.problem) ? notice("good", "Healthy", standing) : notice("warn", "Degraded", standing, " See to the nodes below.");
}

export const auditPage = () => ({
  title: "Audit",
  about: "Every act of administration, newest first.",
  load: ({ cursor }, signal) => get("/audit", { cursor, limit: 100 }, signal),
  render: ({ entries, nextCursor }, query) => h("section.card",
    entries.length
      ? table(["Action", "Target", "Actor", "Time", "Reason"], entries, (e) => [
        h("span.name.nowrap", e.action),
        h("div", e.target, e.run && h("small", "run ", runName(e.run), e.token > 0 && ` · token ${e.token}`)),
        e.actor, muted(at(e.time)), e.reason && h("span.prose", e.reason),
      ], (e) => e.id)
      : empty("Nothing yet", "Force releases, freezes and changes of configuration are listed here as they happen."),
    pager(query, nextCursor)),
});
