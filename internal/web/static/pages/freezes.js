// The dialogs that freeze and thaw a lock, or every lock that matches a pattern.

import { now } from "../api.js";
import { ask, send } from "../dialog.js";
import { h } from "../dom.js";
import { count, listed } from "../format.js";
import { choice, facts, field, reasonField, textBox } from "../parts.js";

/**
 * @typedef {object} Freeze
 * @property {string} lock
 * @property {boolean} pattern
 * @property {boolean} exact
 * @property {string} reason
 * @property {string} [until]
 * @property {boolean} [force]
 */

/**
 * @param {string} lock
 * @param {boolean} pattern
 */
const covered = (lock, pattern) => (pattern ? `every lock that matches ${lock}` : lock);

/** @param {Freeze} request */
const sendFreeze = async (request) => `Froze ${covered((await send("POST", "/locks/freeze", request)).lock, request.pattern)}.`;

/**
 * Asks for the name too if it is not given.
 * @param {string} [lock]
 */
export function freeze(lock) {
  const scopes = [["", "One lock"], ["pattern", "Every lock that matches it, now or later"], ["exact", "One lock, with a comma, * or ? in its name"]];
  ask({
    title: lock ? `Freeze ${lock}` : "Freeze locks",
    body: [
      h("p", "Holders finish, and no one new gets in. Waiters keep their places."),
      !lock && field("Name", textBox("name", "", { required: true, placeholder: "owner/name", autofocus: true }),
        "The lock may be free now. In a pattern, * stands for any text and ? for one character."),
      !lock && field("The name stands for", choice("scope", "", scopes)),
      reasonField("Waiters see it, and the audit log keeps it."),
      field("Thaw", choice("hours", "", [["", "By hand"], ...[1, 4, 12, 24, 72].map((n) => [String(n), `After ${count(n, "hour")}`])])),
    ],
    verb: "Freeze",
    act: async ({ name, scope = "exact", reason, hours }) => {
      const until = hours ? new Date(now() + hours * 3600_000).toISOString() : undefined;
      const request = { lock: lock ?? name.trim(), reason, until, exact: scope === "exact", pattern: scope === "pattern" };
      try {
        return await sendFreeze(request);
      } catch (problem) {
        if (problem.code !== "CONFLICT") throw problem;
        return replace(request, problem.message);
      }
    },
  });
}

/**
 * @param {Freeze} request
 * @param {string} refusal describes the freeze that is there
 */
function replace(request, refusal) {
  ask({
    title: "Replace someone else's freeze?",
    body: [
      // The refusal ends with advice for varroactl.
      facts({ Now: refusal.replace(/ To replace that freeze, run: [^"]*$/, ""), "Your reason": request.reason }),
      h("p", "Their reason and their end are dropped. When yours is thawed, nothing is left of theirs."),
    ],
    verb: "Replace it",
    kind: "danger",
    act: () => sendFreeze({ ...request, force: true }),
  });
}

/** @param {import("./claims.js").Claim} r */
export function thaw(r) {
  const pattern = r.kind === "pattern";
  ask({
    title: `Thaw ${covered(r.lock, pattern)}`,
    body: [facts({ "Frozen because": r.note }), h("p", "Unless another freeze covers a lock, its first waiter gets it as soon as it is free.")],
    verb: "Thaw",
    act: async () => {
      const { thawed, frozenBy } = await send("POST", "/locks/thaw", { lock: r.lock, exact: true, pattern });
      const what = `${pattern ? "the pattern " : ""}${r.lock}`;
      const left = frozenBy ? ` It stays frozen by the pattern ${listed(frozenBy)}.` : "";
      return (thawed ? `Thawed ${what}.` : `There was no freeze of ${what}.`) + left;
    },
  });
}
