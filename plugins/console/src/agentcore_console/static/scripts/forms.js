// Sends a form without leaving the page, and shows the server's answer inside it.

import { dropDraft, saveDraft } from "./drafts.js";
import { refresh } from "./live.js";
import { showOutcome } from "./outcomes.js";
import { steadily } from "./steady.js";

const UNREACHABLE = "The console did not answer. What you typed is kept, and it is safe to send it again.";

// A form that is sent again unchanged carries the same id, so the server can tell that it has had it.
const requestIds = new WeakMap();

function requestIdOf(form) {
  if (!requestIds.has(form)) requestIds.set(form, crypto.getRandomValues(new BigUint64Array(2)).join("-"));
  return requestIds.get(form);
}

/** Whether a button is the composer's Stop, which shares its form but does not send the message. */
function isStop(button) {
  return button?.hasAttribute("formaction") ?? false;
}

/** Empty the fields of a message that has gone, but none into which the next is already being typed. */
function clear(form, sent) {
  for (const field of form.querySelectorAll("textarea")) {
    if (field.value === sent.get(field.name)) field.value = field.defaultValue = "";
  }
  saveDraft(form);
}

async function send(form, button) {
  const sent = new FormData(form, button);
  const body = new URLSearchParams([...sent, ["_request", requestIdOf(form)]]);
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const response = await fetch(action, { method: "POST", body }).catch(() => null);
  if (response?.redirected) {
    dropDraft(form);
    return location.assign(response.url);
  }
  const sentence = response ? await response.text() : UNREACHABLE;
  if (response?.ok && !isStop(button)) {
    requestIds.delete(form);
    if (form.matches(".composer")) clear(form, sent);
    else dropDraft(form);
  }
  steadily(() => showOutcome(form, response?.ok ? "good" : "bad", sentence));
  const refreshed = refresh({ force: true });
  // What was done must not be offered again before the page has caught up. What failed may be tried at once.
  if (response?.ok && !form.matches(".composer")) await refreshed;
}

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.matches("main [method=post][id]")) return;
  requestIds.delete(form);
  saveDraft(form);
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.matches("#sign-out")) sessionStorage.clear();
  if (!form.matches("main [method=post]:not(#sign-in)")) return;
  event.preventDefault();
  if (isStop(event.submitter)) return send(form, event.submitter);
  if ("sending" in form.dataset || "closed" in form.dataset) return;
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) return;
  form.dataset.sending = "";
  try {
    await send(form, event.submitter);
  } finally {
    delete form.dataset.sending;
  }
});
