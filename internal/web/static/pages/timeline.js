// Draws recent holds and waits against time.

import { now } from "../api.js";
import { h } from "../dom.js";
import { exactSpan, span } from "../format.js";
import { at, card, empty } from "../parts.js";

const maxLanes = 8;
const windows = [20, 40, 60, 120, 240, 480, 720, 1200, 2400, 3600, 7200, 14400, 28800, 43200, 86400].map((seconds) => seconds * 1000);

/** laneOf names a claim's lane, or is false to leave it out. labelOf draws that name. */
export function timelineCard(rows, history, laneOf, labelOf) {
  const end = now();
  const bars = [
    ...rows.map((claim) => ({ claim, kind: claim.state, from: Date.parse(claim.since), to: end })),
    ...(history?.holds ?? []).flatMap(barsOfPast),
  ].filter((bar) => laneOf(bar.claim) && bar.to > end - windows.at(-1));

  // The lanes that changed last come first, after those that are stuck.
  const rank = (bar) => (bar.claim.state === "releasing" ? end : bar.to === end ? bar.from : bar.to);
  const latest = (lane) => Math.max(...lane.map(rank));
  const lanes = [...Map.groupBy(bars, (bar) => laneOf(bar.claim))].sort(([, a], [, b]) => latest(b) - latest(a)).slice(0, maxLanes);
  if (!lanes.length) {
    return card("Timeline", history?.problem
      ? empty("The history could not be read", history.problem.message)
      : empty("No recent holds or waits", "They are drawn here as they happen.", history?.cut && [" Those that ended up to ", at(history.completeSince), " may be missing."]));
  }
  const start = Math.min(...lanes.flatMap(([, lane]) => lane.map((bar) => bar.from)));
  const width = windows.find((w) => end - w <= start) ?? windows.at(-1);
  const percent = (time) => Math.min(100, Math.max(0, 100 - (100 * (end - time)) / width));
  const ticks = [0, 25, 50, 75, 100];

  return card("Timeline",
    h("div.timeline",
      lanes.map(([name, lane]) => h("div.lane", { key: name },
        h("div.label", labelOf(lane[0].claim)),
        h("svg", { role: "img", "aria-label": lane.slice(0, 5).map(describe).join(". "), height: 30 },
          ticks.map((x) => h("line", { x1: `${x}%`, x2: `${x}%`, y1: 0, y2: 30 })),
          lane.map((bar) => draw(bar, percent(bar.from), percent(bar.to), lane)).reverse()))),
      h("div.lane", { "aria-hidden": "true" }, h("div"),
        h("div.axis", ticks.map((x) => h("span", x === 100 ? "now" : `−${span((width * (100 - x)) / 100_000).replace(/ 0.$/, "")}`))))),
    h("ul.legend", Object.entries(kinds).map(([kind, label]) => h(`li.${kind}`, label))));
}

const kinds = { held: "Held", past: "Ended", waiting: "Waiting", releasing: "Releasing", reserved: "Reserved", frozen: "Frozen" };

function barsOfPast(claim) {
  const to = Date.parse(claim.ended);
  const granted = to - claim.heldSeconds * 1000;
  const lapsed = to - claim.releasingSeconds * 1000;
  return [
    lapsed < to && { claim, kind: "releasing", from: lapsed, to },
    claim.granted && { claim, kind: "past", from: granted, to: lapsed },
    claim.waitedSeconds > 0 && { claim, kind: "waiting", from: granted - claim.waitedSeconds * 1000, to: granted },
  ].filter(Boolean);
}

const describe = ({ claim, kind, from, to }) => `${claim.run || claim.lock} ${kind === "past" ? "held" : kind} for ${exactSpan((to - from) / 1000)}`;

// A wait or a freeze is drawn thin where it must share its lane with a hold.
function draw(bar, left, right, lane) {
  const width = Math.max(right - left, 0.4);
  const [y, height] = {
    waiting: lane.some((other) => other.claim !== bar.claim && other.kind !== "waiting") && [21, 5],
    reserved: lane.some((other) => other.kind === "held") && [1, 5],
    frozen: lane.some((other) => other.claim.token) && [1, 5],
  }[bar.kind] || [7, 13];
  return h(`rect.${bar.kind}`, { x: `${Math.min(left, 100 - width)}%`, width: `${width}%`, y, height, rx: 2.5 }, h("title", describe(bar)));
}
