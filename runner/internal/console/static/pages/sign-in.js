import { session } from "../lib/api.js";
import { setChildren, h } from "../lib/dom.js";
import { command, field, errorNotice } from "../lib/ui.js";

// The hint of a 401 is about headers, which a console user does not set.
const signInError = (error) => errorNotice(error.status === 401 ? { message: error.message } : error);

export function signInPage(onDone, error) {
  const errorContainer = h("div", { class: "slot" }, error && signInError(error));
  const token = h("input", { type: "password", required: true, autofocus: true, autocomplete: "off", placeholder: "muster_…" });
  const onsubmit = (event) => {
    event.preventDefault();
    session.signIn(token.value.trim()).then(onDone, (cause) => setChildren(errorContainer, signInError(cause)));
  };
  return h("main", { class: "sign-in" },
    h("form", { class: "card", onsubmit },
      h("h1", { class: "brand" }, h("img", { src: "static/icon.svg", alt: "" }), "Sign in to Muster"),
      field("Token", token),
      errorContainer,
      h("button", { class: "button primary" }, "Sign in"),
      h("p", { class: "muted" }, "Open the link from ", h("code", {}, "muster up"), ", or make a token:"),
      command("muster token create NAME --scope write")));
}
