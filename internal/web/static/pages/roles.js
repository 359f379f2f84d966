import { can, get, path } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, card, empty, muted, pager, table } from "../parts.js";

const managers = new Map([["kubernetes", "Kubernetes"], ["built-in", "Built in"]]);

const manager = ({ status }) => h("span.muted.nowrap", managers.get(status?.manager) ?? status?.manager ?? "Recorder");
const nameOf = (o) => o.metadata.name;
const lines = (items) => items.map((item) => h("div", item));

// A list can be long: the first few, and how many more.
const some = (items, most = 4) => [items.slice(0, most).join(", "), items.length > most && muted(` and ${items.length - most} more`)];

// The Jenkins kind takes a permission of its own, so it fails apart.
const listPage = (route, jenkinsRoute) => ({
  load: ({ cursor }, signal) => get(route, { cursor, limit: 100 }, signal),
  extras: { jenkins: ({ jenkins }, signal) => get(jenkinsRoute, { cursor: jenkins, limit: 100 }, signal) },
});

function jenkinsCard(title, jenkins, query, columns, cellsOf) {
  if (!jenkins) return null;
  if (!jenkins.items) return card(title, empty("These could not be read", jenkins.problem.message));
  return card(title, [
    jenkins.items.length ? table(columns, jenkins.items, cellsOf, nameOf) : empty("None yet", "Write one in a manifest, and apply it with ", h("code", "varroactl apply -f"), " or kubectl."),
    pager(query, jenkins.nextCursor, "jenkins"),
  ]);
}

const orAll = (words, all) => (words.includes("*") ? all : words.join(", "));
const allowance = ({ resources, verbs }) => [orAll(resources, "every resource"), muted(`: ${orAll(verbs, "every verb")}`)];
const permissionNames = (ids = []) => some(ids.map((id) => id.split(".").slice(-2).join(".")));

export const rolesPage = () => ({
  title: "Roles",
  about: "What each role allows, on the recorder and in Jenkins.",
  ...listPage("/roles", "/jenkinsroles"),
  render: ({ items, nextCursor, jenkins }, query) => [
    card("Varroa roles", [
      table(["Role", "Allows", "In Jenkins", "Kept by"], items, (role) => [
        h("div",
          h("span.pair", h("span.name", nameOf(role)), role.hivesFailed > 0 && badge("bad", count(role.hivesFailed, "failed hive"))),
          role.status?.federation?.map((hive) => h("small.prose", `${hive.cluster}: ${hive.message ?? hive.reason}`))),
        lines((role.spec.apiRules ?? []).map(allowance)),
        role.spec.jenkinsRoleRef ? h("span.whole", role.spec.jenkinsRoleRef) : permissionNames(role.spec.jenkinsPermissions),
        manager(role),
      ], nameOf),
      pager(query, nextCursor),
      items.some((role) => role.hivesFailed) && h("footer", "A failed hive still has an earlier copy of the Jenkins role. If the fault remains, delete that copy on the hive."),
    ]),
    jenkinsCard("Jenkins roles", jenkins, query, ["Role", "Type", "Permissions", "Kept by"],
      (role) => [h("span.name", nameOf(role)), role.spec.roleType ?? "Global", permissionNames(role.spec.permissions), manager(role)]),
  ],
});

const subjects = (list) => (list?.length ? some(list.map((s) => (s.kind === "Group" ? `group ${s.name}` : s.name))) : muted("No one"));

export const expression = (e) => `${e.key} ${e.operator} ${e.values?.join(", ") ?? ""}`.trim();

/**
 * @typedef {{name: string, jobs?: string[], locks?: string[]}} TenantScope
 */

/** @param {TenantScope} tenant */
const limitsOf = ({ name, jobs, locks }) => (jobs || locks) &&
  h("small", `${name}: `, jobs ? ["jobs ", some(jobs)] : "all jobs", "; ", locks ? ["locks ", some(locks)] : "all locks");

/**
 * @param {{tenants?: TenantScope[], namespaces?: string[], allControllers?: boolean,
 *   controllerSelector?: {matchLabels?: Record<string, string>, matchExpressions?: object[]}}} [given]
 * @param {string} [everything] what to say of a scope that sets no limit
 */
function scope({ tenants, namespaces, controllerSelector: selector, allControllers } = {}, everything) {
  const labels = [...Object.entries(selector?.matchLabels ?? {}).map((pair) => pair.join("=")), ...(selector?.matchExpressions ?? []).map(expression)];
  const parts = [
    tenants && [muted("Tenants "), some(tenants.map((t) => t.name)), tenants.slice(0, 4).map(limitsOf)],
    namespaces && [muted("Namespaces "), some(namespaces)],
    labels.length > 0 && [muted("Labels "), some(labels)],
  ].filter(Boolean);
  return parts.length ? lines(parts) : allControllers ? "All controllers" : everything;
}

function hives(b) {
  const counts = [["good", b.hivesFederated, "federated"], ["plain", b.hivesSkipped, "skipped"], ["bad", b.hivesFailed, "failed"]].filter(([, n]) => n);
  return counts.length ? h("span.pair", counts.map(([tone, n, state]) => badge(tone, `${n} ${state}`))) : muted("None");
}

/** @param {{type?: string, folder?: string, propagate?: string, pattern?: string}} [jenkinsScope] */
const objects = ({ type, folder, propagate, pattern } = {}) =>
  ({ Folder: [folder, propagate && muted(` (${propagate})`)], Pattern: h("code", pattern) })[type] ?? "Global";

export const bindingsPage = () => ({
  title: "Role Bindings",
  about: "Who has which role, and how that has reached the hives.",
  ...listPage("/rolebindings", "/jenkinsrolebindings"),
  render: ({ items, nextCursor, jenkins }, query) => [
    card("Varroa role bindings", [
      items.length
        ? table(["Binding", "Role", "Subjects", "Scope", "Hives", "Kept by"], items, (b) => [
          h("a.name", { href: path`#/bindings/${nameOf(b)}` }, nameOf(b)), b.spec.roleRef, subjects(b.spec.subjects), scope(b.spec.scope, "The fleet"), hives(b), manager(b),
        ], nameOf)
        : empty("No bindings", "Only the group varroa:admins has access. Create a binding to give a role to others."),
      pager(query, nextCursor),
    ], can("rolebindings:write") && h("a.button.small", { href: "#/bindings/" }, "New binding")),
    jenkinsCard("Jenkins role bindings", jenkins, query, ["Binding", "Role", "Subjects", "Controllers", "Objects", "Kept by"],
      (b) => [h("span.name", nameOf(b)), b.spec.roleRef, subjects(b.spec.subjects), scope(b.spec.controllerScope, "All"), objects(b.spec.jenkinsScope), manager(b)]),
  ],
});
