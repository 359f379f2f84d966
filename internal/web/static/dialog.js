// Asks before an action, and reports how it went.

import { request } from "./api.js";
import { h, update } from "./dom.js";
import { refresh } from "./live.js";
import { button, notice } from "./parts.js";

const advice = {
  NOT_RELEASING: "Stop the build, or interrupt its run, first.",
  HOLDER_LIVE: "Its cell is alive. Stop the build there.",
  CONFLICT: "Nothing was changed. Look again.",
  UPGRADE_PENDING: "Nothing was changed. The Cluster page shows each node's format.",
  NOT_FOUND: "It may have changed since this page showed it. Look again.",
  PERMISSION_DENIED: "Ask an administrator for a role that allows it.",
  UNAUTHENTICATED: "Sign in again.",
  UNAVAILABLE: "It may or may not have taken effect. Look before you repeat it.",
};

export const refused = (problem, next = advice[problem.code]) =>
  notice("bad", problem.code ?? "Failed", h("span.cause", problem.message), next);

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  update(element, h("p", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => update(element), 7000);
}

/**
 * Asks the API for a change. Any warnings in the answer stay on the screen until they are dismissed.
 * @param {"POST" | "PUT" | "DELETE"} method
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<object>} the answer
 */
export async function send(method, route, body) {
  const answer = await request(method, `/api/v1${route}`, body);
  const element = document.getElementById("warnings");
  if (answer.warnings) {
    update(element, answer.warnings.map((text) => notice("warn", "Warning", h("span.cause", text))),
      button("Dismiss", () => update(element), "small", "the warnings"));
  }
  return answer;
}

/** Makes a form call act with its values, one at a time, and show in outcome what act throws. */
export function onSubmit(form, outcome, act, explain = refused) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    update(outcome);
    try {
      await act(Object.fromEntries(new FormData(form)));
    } catch (problem) {
      update(outcome, explain(problem));
    }
    form.ariaBusy = null;
  };
}

/**
 * Opens a modal form. act takes its values, and returns the sentence that reports success, or nothing if it has opened
 * the next dialog. explain draws what act throws. dismiss is the button that closes it.
 */
export function ask({ title, body, verb, dismiss = "Cancel", kind = "primary", act, explain = refused }) {
  const outcome = h("div", { role: "alert" });
  const form = h("form", h("h2", { id: "dialog-title" }, title), body, outcome,
    h("footer", button(dismiss, () => dialog.close()), h(`button.${kind}`, verb)));
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, form);
  dialog.onclose = () => {
    dialog.remove();
    refresh();
  };
  onSubmit(form, outcome, async (values) => {
    const report = await act(values);
    if (report) toast(report);
    dialog.close();
  }, (problem) => {
    // The dialog may have been closed before the answer came.
    if (!dialog.open) toast(`${title}: ${problem.message}. ${advice[problem.code] ?? ""}`);
    return explain(problem);
  });
  document.body.append(dialog);
  dialog.showModal();
}
