import { queryOf, request } from "../api.js";
import { onSubmit, refused } from "../dialog.js";
import { h } from "../dom.js";
import { field, notice } from "../parts.js";

// The server leaves the cause of a failed sign-in in a cookie.
function takeProblem() {
  const text = document.cookie.match(/(?:^|; )varroa-problem=([^;]*)/)?.[1];
  document.cookie = "varroa-problem=; Max-Age=0; Path=/; Secure";
  return text && decodeURIComponent(text);
}

function tokenForm() {
  const outcome = h("div", { role: "alert" });
  const form = h("form.fields",
    field("ID token", h("input", { name: "token", type: "password", required: true, autocomplete: "off" }), "The one that varroactl takes in VARROA_TOKEN."),
    outcome,
    h("button.plain", "Sign in with the token"));
  onSubmit(form, outcome, async ({ token }) => {
    await request("POST", "/auth/session", { token });
    location.reload();
  }, (problem) => refused(problem, "Get a fresh token, and paste all of it."));
  return form;
}

export function signInPage(refusal) {
  const problem = takeProblem();
  let options;
  return {
    title: "Sign in",
    about: "to see the fleet's locks, runs and roles.",
    load: async (_, signal) => (options ??= await request("GET", "/auth/options", undefined, signal)),
    render: ({ tokens }) => h("section.card", h("div.fields.padded",
      problem && notice("bad", "The sign-in failed", h("span.cause", problem)),
      /expired/.test(refusal.message) && notice("warn", "Your session has expired", "Sign in again to go on where you were."),
      tokens
        ? [
          h("a.button.primary", { href: `/auth/login${queryOf({ next: location.hash.slice(1) })}` }, "Sign in with single sign-on"),
          h("p.divider", "or paste a token"),
          tokenForm(),
          h("small", "A client certificate in your browser signs you in too."),
        ]
        : notice("info", "This recorder takes only client certificates",
          "Get one with ", h("code", "varroactl pki issue"), ", import it into your browser, and restart the browser. For single sign-on, start the nodes with ",
          h("code", "--oidc-issuer"), "."))),
  };
}
