// Keeps the open page's data fresh, and says so when it is not.
//
// A page has a title and render(data, query). It may also have:
//   load(query, signal)           gets the data
//   changed(data, query, signal)  returns once it is worth loading again
//   extras                        further loads, by name, which may be slow or fail apart
//   filters(query)                controls, whose values become the query
//   titleOf(data), about, parent  for the heading
//   missing                       advice for NOT_FOUND

import { Refusal } from "./api.js";
import { h, update } from "./dom.js";
import { span } from "./format.js";
import { button, empty } from "./parts.js";

const interval = 3000;
const staleAfter = 12_000;

let current = null;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Shows a page in an element until another takes its place. */
export function follow(page, body, query) {
  const last = current?.page === page && current.query === query ? current : {};
  current?.stop.abort();
  current = { page, body, query, stop: new AbortController(), data: last.data, loaded: last.loaded, extras: { ...last.extras }, resting: new Set() };
  if (page.load) keepLoading(current);
  else paint();
}

/** Loads the page again at once. */
export const refresh = () => current?.page.load && follow(current.page, current.body, current.query);

async function keepLoading(view) {
  const { page, query, stop: { signal } } = view;
  while (!signal.aborted) {
    const began = performance.now();
    const extras = Object.keys(page.extras ?? {}).map((name) => loadExtra(view, name));
    try {
      const data = await page.load(query, signal);
      // A moment's wait for the extras keeps the first drawing from jumping.
      if (!view.data) await Promise.race([Promise.all(extras), sleep(150)]);
      Object.assign(view, { data, loaded: Date.now(), problem: null });
    } catch (problem) {
      if (!(problem instanceof Refusal)) throw problem;
      view.problem = problem;
      if (!problem.temporary) view.data = null;
    }
    if (signal.aborted) return;
    if (view.problem?.status === 401) return dispatchEvent(new CustomEvent("signedout", { detail: view.problem }));
    paint();
    // However busy the fleet and however costly the query, most of the time is spent resting.
    const rest = sleep(Math.min(Math.max(400, 4 * (performance.now() - began)), 5000));
    if (document.hidden) await sleep(30_000);
    else if (page.changed && !view.problem) await page.changed(view.data, query, signal).catch(() => sleep(1000));
    else await sleep(interval);
    await rest;
  }
}

async function loadExtra(view, name) {
  if (view.resting.has(name)) return;
  view.resting.add(name);
  const began = performance.now();
  view.extras[name] = await view.page.extras[name](view.query, view.stop.signal).catch((problem) => ({ ...view.extras[name], problem }));
  setTimeout(() => view.resting.delete(name), Math.min(8 * (performance.now() - began), 15_000));
  if (view === current && view.data) paint();
}

export function paint() {
  if (!current) return;
  const { page, body, query, data, extras, problem } = current;
  if (data && page.titleOf) {
    update(document.querySelector("h1"), page.titleOf(data));
    document.title = `${page.titleOf(data)} · Varroa`;
  }
  if (data || !page.load) update(body, page.render({ ...data, ...extras }, query));
  else if (problem) update(body, h("section.card", { role: "alert" }, failure(problem, page)));
  showFreshness();
}

function failure(problem, page) {
  const cause = h("span.cause", `${problem.code}: ${problem.message}`);
  if (problem.temporary) {
    return empty("The recorder does not answer", cause, "This page keeps trying. Meanwhile, look at the ", h("a", { href: "#/cluster" }, "cluster"), ", or open another node's address.");
  }
  if (problem.status === 403) return empty("You may not see this", cause, "Ask an administrator for a role binding that covers it.");
  if (problem.status === 404) return empty("Not found", cause, page.missing ?? "Check the address.");
  return empty("The recorder refused this query", cause, "Change the filters, or pick the page again from the menu.");
}

/** Called each second, and after each load. */
export function showFreshness() {
  const { data, loaded, problem } = current ?? {};
  const stale = Boolean(data && (problem || Date.now() - loaded > staleAfter));
  document.body.classList.toggle("is-stale", stale);
  update(document.getElementById("pulse"), data && h(`span.pulse.${stale ? "warn" : "good"}`, stale ? "Stale" : "Live"));
  update(document.getElementById("stale"), stale && h("div",
    h("p",
      h("strong", "This data is stale. "),
      // A screen reader would repeat the alert at each tick.
      h("span", { "aria-hidden": "true" }, `It is ${span((Date.now() - loaded) / 1000)} old. `),
      `Cause: ${problem?.message ?? "the answer is late"}. Look at the `, h("a", { href: "#/cluster" }, "cluster"), ", or open another node's address."),
    button("Try now", refresh)));
}
