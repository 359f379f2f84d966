// The pieces that pages are made of.

import { now, path, queryOf } from "./api.js";
import { h } from "./dom.js";
import { moment, sentence, span } from "./format.js";

/** The tone is good, warn, bad, info, cold or plain. The text says the same without colour. */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

export const muted = (...text) => h("span.muted", text);
export const button = (label, onclick, kind = "plain", about) =>
  h(`button.${kind}`, { type: "button", key: label, onclick, "aria-label": about && `${label} ${about}` }, label);

export const card = (title, body, aside) =>
  h("section.card", { key: title, "aria-label": title }, h("header", h("h2", title), aside), body);

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));
export const notice = (tone, title, ...text) => h(`div.notice.${tone}`, { key: title }, h("strong", title), h("p", text));

/** The time since a moment. app.js keeps it counting. */
export const age = (time) =>
  h("time", { datetime: time, title: moment(time), "data-age": true }, span((now() - Date.parse(time)) / 1000));
export const ago = (time) => h("span.nowrap", age(time), " ago");
export const at = (time) => h("time", { datetime: time }, moment(time));

/** A row of a table. On a phone it becomes a block, and each cell shows its column's name. */
export const row = (columns, cells, attributes = {}) =>
  h("tr", attributes, cells.map((cell, i) => h("td", { "data-label": columns[i] }, cell)));

export const head = (columns) =>
  h("thead", h("tr", columns.map((name) => h("th", { scope: "col" }, name || h("span.unseen", "Actions")))));

export const table = (columns, items, cellsOf, keyOf) =>
  h("table", head(columns), h("tbody", items.map((item) => row(columns, cellsOf(item), { key: keyOf?.(item) }))));

/** Names with their values. One with no value is left out. */
export const facts = (pairs) =>
  h("dl.facts", Object.entries(pairs).map(([name, value]) => value && h("div", { key: name }, h("dt", name), h("dd", value))).filter(Boolean));

/** Links to the first and the next page of a list. */
export function pager(query, next, name = "cursor") {
  const to = (cursor) => location.hash.split("?")[0] + queryOf({ ...query, [name]: cursor });
  return (query[name] || next) && h("nav.pager", { "aria-label": "More rows" },
    query[name] && h("a.button", { href: to("") }, "First page"),
    next && h("a.button", { href: to(next) }, "Next page"));
}

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

export const textBox = (name, value, attributes = {}) =>
  h("input", { name, value, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @param {string} hint */
export const reasonField = (hint) => field("Reason", textBox("reason", "", { required: true, maxlength: 1024, autofocus: true }), hint);

/** A select of [value, label] pairs. */
export const choice = (name, value, options) =>
  h("select", { name }, options.map(([v, label]) => h("option", { value: v, selected: v === (value ?? "") }, label)));

export const lockHref = (l) => path`#/locks/${l.owner}/${l.name}`;
export const poolHref = (p) => path`#/pools/${p.owner}/${p.name}`;
export const jobHref = (tenant, job) => path`#/jobs/${tenant}/${job}`;
export const runHref = (id) => path`#/runs/${id}`;

export const jobLink = (tenant, job) => h("a.name", { href: jobHref(tenant, job) }, muted(`${tenant}/`), job);

/** Only the recorder's own ids have a page: a script may take a lock under any name. */
export const runName = (id) =>
  /^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}$/.test(id)
    ? h("a.mono.nowrap", { href: runHref(id), title: id }, `${id.slice(0, 8)}…${id.slice(-8)}`)
    : h("span.mono", id);

const runTones = { SUCCESS: "good", UNSTABLE: "warn", FAILURE: "bad", TRIGGER_FAILED: "bad", INTERRUPTED: "warn", running: "info" };

export const runTone = (run) => runTones[run.result || run.state] ?? "plain";
export const runBadge = (run) => run.state && badge(runTone(run), sentence(run.result || run.state));

export const buildLink = (run) => run?.runId && h("span.pair", h("a", { href: runHref(run.runId) }, `#${run.buildNumber}`), runBadge(run));

export const redacted = (tenant, what) => h("span.redacted", h("span.name", tenant), " ", muted(`a ${what} that you may not read`));

/** A URL that came from a cell is followed only if it is a web address. */
export const isWebAddress = (url) => /^https?:\/\//i.test(url);
