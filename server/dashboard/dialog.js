// Asks for a token, and has a person confirm what cannot be taken back.

import { post, Refusal, token } from "./api.js";
import { field, h } from "./dom.js";

/** @typedef {import("./dom.js").Content} Content */

/**
 * It stays open, with the cause, for as long as `submit` fails.
 * @type {(title: string, action: string, content: Content, submit: () => Promise<void>) => Promise<void>}
 */
function ask(title, action, content, submit) {
  const [problem, confirm] = [h("p", { className: "problem", role: "alert" }), h("button", "primary", action)];
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h("form", "", h("h2", "", title), content, problem, h("div", "actions", cancel, confirm));
  const dialog = h("dialog", { "aria-label": title }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    await submit().then(
      () => dialog.close(),
      (error) => problem.replaceChildren(error.message),
    );
    confirm.disabled = false;
  };
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((closed) => dialog.addEventListener("close", () => closed(dialog.remove())));
}

export function askForToken() {
  const input = h("input", { type: "password", value: token.get(), autocomplete: "off" });
  const about =
    "The reader's token shows everything, and the admin's can also act. It is kept until this tab is closed.";
  return ask("Token", "Use it", [h("p", "muted", about), field("Token", input)], async () => token.set(input.value));
}

/**
 * What a person does with the admin's token.
 * @param {{ action: string, title: string, effect: string, path: string, takesReason?: boolean }} act
 */
export function confirmAct({ action, title, effect, path, takesReason }) {
  const name = h("input", { value: localStorage.getItem("rrsi-name") ?? "", maxLength: 100 });
  const [reason, secret] = [h("input", ""), h("input", { type: "password", value: token.get(), autocomplete: "off" })];
  const content = [
    h("p", "", effect),
    field("Your name, for the journal", name),
    takesReason && field("Why", reason),
    field("Admin token", secret),
  ];
  return ask(title, action, content, async () => {
    const before = token.get();
    token.set(secret.value);
    localStorage.setItem("rrsi-name", name.value);
    await post(path, { by: name.value.trim() || null, reason: reason.value.trim() || null }).catch((error) => {
      if (error instanceof Refusal && error.needsToken) token.set(before);
      throw error;
    });
  });
}
