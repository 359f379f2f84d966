// A lock's value, and the leader of the election on it.

import { get, Refusal } from "../api.js";
import { h } from "../dom.js";
import { size } from "../format.js";
import { ago, badge, card, empty, facts, muted } from "../parts.js";
import { claimant, token } from "./claims.js";

/**
 * @typedef {object} Published
 * @property {{value: string, token: number, tenant: string, updated: string | null}} [written]
 * @property {{token: number}} [leader] its token is 0 if there is none
 * @property {Refusal} [problem] why they could not be read
 */

/**
 * A failure is part of the result, so that the rest of the page still shows.
 * @param {string} lock
 * @param {AbortSignal} signal
 * @returns {Promise<Published>}
 */
export async function loadPublished(lock, signal) {
  try {
    const [written, leader] = await Promise.all([
      get("/locks/value", { lock }, signal), get("/locks/leader", { lock }, signal)]);
    return { written, leader };
  } catch (problem) {
    if (!(problem instanceof Refusal)) throw problem;
    return { problem };
  }
}

/**
 * Most locks have neither a value nor a leader, and then no card.
 * @param {Published} published
 * @param {import("./claims.js").Claim[]} holds present and past, among which the writer may be
 */
export function valueCard({ written, leader, problem }, holds) {
  if (problem?.temporary) return card("Value", empty("The value could not be read", problem.message));
  if (!written || !leader || (!written.token && !leader.token)) return null;
  const writer = holds.find((hold) => hold.token === written.token && !hold.redacted);
  return card("Value",
    h("div.padded",
      written.token
        ? [
          h("pre.value", { tabindex: 0 }, written.value),
          facts({
            "Written by": writer ? claimant(writer) : `a run of ${written.tenant}`,
            Token: token(written),
            Written: written.updated && ago(written.updated),
            Size: size(new Blob([written.value]).size),
          }),
        ]
        : muted("The leader has published an empty value.")),
    leader.token ? badge("good", "Has a leader") : badge("plain", "No leader"));
}
