// Picks the page from the URL's fragment, and runs what all pages share.

import { get, now, queryOf, request, session } from "./api.js";
import { toast } from "./dialog.js";
import { h, update } from "./dom.js";
import { span } from "./format.js";
import { follow, paint, refresh, showFreshness } from "./live.js";
import { bindingPage } from "./pages/binding.js";
import { auditPage, clusterPage, pauseNotice } from "./pages/cluster.js";
import { graphPage } from "./pages/graph.js";
import { jobPage, jobsPage } from "./pages/jobs.js";
import { lockPage } from "./pages/lock.js";
import { locksPage } from "./pages/locks.js";
import { poolPage, poolsPage } from "./pages/pools.js";
import { bindingsPage, rolesPage } from "./pages/roles.js";
import { runPage, runsPage } from "./pages/runs.js";
import { signInPage } from "./pages/signin.js";
import { button, empty } from "./parts.js";

// By the first segment, and then by how many follow it.
const pages = new Map(Object.entries({
  locks: { 0: locksPage, 2: lockPage },
  pools: { 0: poolsPage, 2: poolPage },
  runs: { 0: runsPage, 1: runPage },
  jobs: { 0: jobsPage, 2: jobPage },
  graph: { 0: graphPage },
  roles: { 0: rolesPage },
  bindings: { 0: bindingsPage, 1: bindingPage },
  cluster: { 0: clusterPage },
  audit: { 0: auditPage },
}));

const noPage = () => ({
  title: "No such page",
  render: () => h("section.card", empty("This address leads nowhere", "Pick a page from the menu.")),
});

const main = document.querySelector("main");

/** @type {import("./pages/cluster.js").Cluster | null} */
let cluster = null;

// While the cluster is paused, any page would look like that of an idle fleet. The cluster's own says so itself.
function showPause() {
  update(main.querySelector(".pause"), cluster && !location.hash.startsWith("#/cluster") && pauseNotice(cluster));
}

async function watchPause() {
  try {
    if (!document.hidden) cluster = await get("/cluster");
  } catch (problem) {
    cluster = null;
    if (!problem.temporary) return;
  } finally {
    showPause();
  }
  // Each call asks every node, so an open tab asks seldom.
  setTimeout(watchPause, cluster?.paused ? 3000 : 10_000);
}

function route() {
  if (!/^#\/./.test(location.hash)) history.replaceState(null, "", "#/locks");
  const [address, search] = location.hash.slice(2).split("?");
  const [section, ...segments] = address.split("/");
  let page;
  try {
    page = (pages.get(section)?.[segments.length] ?? noPage)(...segments.map(decodeURIComponent));
  } catch (problem) {
    if (!(problem instanceof URIError)) throw problem;
    page = noPage();
  }
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${section}` ? "page" : null;
  }
  show(page, Object.fromEntries(new URLSearchParams(search)));
}

function show(page, query) {
  document.title = `${page.title} · Varroa`;
  document.querySelector("dialog")?.close();
  const body = h("div.stack", h("p.loading", "Loading…"));
  const filters = page.filters && h("form.filters", { role: "search" }, page.filters(query));
  main.replaceChildren(
    h("header.heading",
      h("div", page.parent && h("a.parent", { href: page.parent[1] }, page.parent[0]), h("h1", page.title), page.about && h("p", page.about)),
      filters),
    h("div.pause", { role: "status" }),
    body);
  showPause();
  if (filters) {
    let typing;
    filters.oninput = filters.onsubmit = (event) => {
      event.preventDefault();
      clearTimeout(typing);
      typing = setTimeout(() => {
        if (!filters.isConnected) return;
        const values = Object.fromEntries([...new FormData(filters)].map(([name, value]) => [name, String(value).trim()]));
        history.replaceState(null, "", location.hash.split("?")[0] + queryOf(values));
        follow(page, body, values);
      }, 200);
    };
  }
  follow(page, body, query);
}

async function signOut() {
  try {
    await request("DELETE", "/auth/session");
    await get("/whoami");
    toast("Your browser presents a client certificate. Close the browser to sign out.");
  } catch (problem) {
    if (problem.status === 401) location.reload();
    else toast(`Could not sign out: ${problem.message}.`);
  }
}

// Pages do not wait for this, because the cluster's works without a leader and this does not.
async function identify() {
  try {
    session.self = await get("/whoami");
  } catch (problem) {
    if (problem.temporary) setTimeout(identify, 2000);
    return;
  }
  const { name } = session.self;
  update(document.getElementById("who"), name
    ? [h("span.user", { title: name }, name), button("Sign out", signOut, "quiet")]
    : h("span.user", { title: "This node runs with --insecure, and takes everyone for an administrator." }, "No sign-in"));
  paint();
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
  else delete document.documentElement.dataset.theme;
}

document.getElementById("theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Choosing what the system has goes back to following the system.
  localStorage.theme = next === system ? "" : next;
  setTheme(localStorage.theme);
};
document.getElementById("skip").onclick = () => main.focus();

addEventListener("hashchange", () => {
  // Another tab may have signed in since.
  if (document.body.classList.contains("is-signed-out")) return location.reload();
  route();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
addEventListener("signedout", (/** @type {CustomEvent} */ event) => {
  document.body.classList.add("is-signed-out");
  show(signInPage(event.detail), {});
});
addEventListener("keydown", (event) => {
  /** @type {HTMLElement | null} */
  const filter = main.querySelector(".filters input");
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (event.key === "/" && filter && !typing) {
    event.preventDefault();
    filter.focus();
  }
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(() => {
  for (const time of document.querySelectorAll("time[data-age]")) {
    update(time, span((now() - Date.parse(time.getAttribute("datetime"))) / 1000));
  }
  showFreshness();
}, 1000);

identify();
route();
watchPause();
setTheme(localStorage.theme);
