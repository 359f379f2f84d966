// The buttons and dialogs that reserve a lock, extend a reservation and end it.

import { can, get, now, Refusal, session } from "../api.js";
import { ask, refused, send } from "../dialog.js";
import { h } from "../dom.js";
import { command, count, listed, moment } from "../format.js";
import { button, choice, facts, field, notice, reasonField, textBox } from "../parts.js";
import { canOn, isForeign } from "./imports.js";

/** @typedef {import("./claims.js").Claim} Claim */

const lengths = [1, 4, 8, 24, 72, 168, 336, 720].map((hours) => [String(hours), hours < 24 ? count(hours, "hour") : count(hours / 24, "day")]);

// A page that is served without TLS has no randomUUID.
const newKey = () => crypto.getRandomValues(new BigUint64Array(2)).reduce((key, part) => key + part.toString(16), "");

const noteField = (hint) => field("Note", textBox("note", "", { maxlength: 512, autofocus: true }), hint);

/**
 * It never joins the queue, so that no reservation can begin after the dialog has gone.
 * @param {string} lock
 * @param {{as: string, hours: string, note: string}} values
 * @returns {Promise<string>} the sentence that reports it
 */
async function book(lock, { as, hours, note }) {
  const request = { lock, exact: true, as: as.trim(), key: newKey(), forSeconds: Number(hours) * 3600, note, noQueue: true };
  const { extended, until } = await send("POST", "/locks/reserve", request);
  return `${extended ? "Extended the reservation of" : "Reserved"} ${lock} until ${moment(until)}.`;
}

/** @param {{lock: string, owner: string, name: string}} target */
function reserve({ lock, owner, name }) {
  const imported = isForeign(owner);
  let tried;
  ask({
    title: `Reserve ${lock}`,
    body: [
      h("p", "Meanwhile only your own acquires get it. The reservation ends by itself."),
      noteField("Tell the others why."),
      field("For", choice("hours", "4", lengths)),
      field("As the tenant", textBox("as", imported ? localStorage.tenant : owner, { required: true }),
        imported && `Yours, to which ${owner} exports the lock.`),
    ],
    verb: "Reserve",
    act: async (values) => {
      tried = values;
      const report = await book(lock, values);
      if (imported) localStorage.tenant = values.as.trim();
      return report;
    },
    explain: (problem) => (problem.code !== "TIMEOUT" ? refused(problem) : notice("warn", "Not reserved",
      h("span.cause", problem.message), "You are not in its queue. Try again later, or wait for it with:",
      h("code.command", command("varroactl locks reserve", name, { owner, tenant: tried.as.trim(), for: `${tried.hours}h` })))),
  });
}

/** @param {Claim} r */
const described = (r) => facts({
  Locks: [r.lock, ...r.also].map((lock) => h("div", lock)),
  "Reserved by": r.holder.user, Tenant: r.tenant, Until: moment(r.until), Note: r.note,
});

/** @param {Claim} r */
function extend(r) {
  // The new length counts from now, so a short one would cut the reservation.
  const longer = lengths.filter(([hours], i) => i === lengths.length - 1 || now() + Number(hours) * 3600_000 > Date.parse(r.until));
  ask({
    title: "Extend the reservation",
    body: [described(r), field("Keep it, from now, for", choice("hours", "24", longer)), noteField("Leave it empty to keep the note.")],
    verb: "Extend",
    act: (values) => book(r.lock, { ...values, as: r.tenant }),
  });
}

/**
 * An unreserve names only the lock, so this keeps it from forcing a reservation that came after the dialog.
 * @param {Claim} shown
 */
async function checkUnchanged({ lock, owner, name, token }) {
  const { locks } = await get("/locks", { owner, name, state: "reserved", limit: 1 });
  if (locks[0]?.token !== token) throw new Refusal(409, "CONFLICT", `${lock} has changed since this dialog opened`);
}

/**
 * @param {Claim} r
 * @param {boolean} own
 */
function unreserve(r, own) {
  ask({
    title: own ? "End your reservation" : "End someone else's reservation?",
    body: [
      described(r),
      !own && h("p", h("strong", "They are not told, and may still be using it."), " Ask them first."),
      h("p", "A hold that was granted meanwhile goes on. After that, the next waiter gets the lock."),
      !own && reasonField("The audit log keeps it, with your name."),
    ],
    verb: own ? "Unreserve" : "Unreserve by force",
    kind: own ? "primary" : "danger",
    act: async ({ reason }) => {
      if (!own) await checkUnchanged(r);
      const { locks } = await send("POST", "/locks/unreserve", { lock: r.lock, exact: true, force: !own, reason });
      return locks.length ? `Ended the reservation of ${listed(locks)}.` : `${r.lock} was not reserved.`;
    },
  });
}

/** @param {{lock: string, owner: string, name: string}} target */
export const reserveButton = (target) => can("fleetlocks:acquire") && button("Reserve", () => reserve(target), "small", target.lock);

/**
 * With --insecure no one has a name. Anyone may then extend, and to unreserve always asks as for someone else's.
 * @param {Claim} r
 */
export function reservationButtons(r) {
  const user = session.self?.name;
  const own = Boolean(user) && r.holder.user === user;
  return [
    (own || user === "") && button("Extend", () => extend(r), "small", r.lock),
    (own || canOn("fleetlocks:release", r)) && button("Unreserve", () => unreserve(r, own), "small", r.lock),
  ];
}
