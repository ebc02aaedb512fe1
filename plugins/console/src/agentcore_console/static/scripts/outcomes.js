// What became of a form: the sentence that it shows, and whether it can still be sent.

import { editedFields } from "./drafts.js";
import { holdsPointersPlace, steadily } from "./steady.js";

const LINGER_MILLISECONDS = 5000;
const GONE = "This no longer waits: someone has settled it, or it was withdrawn.";

export function isOutcome(node) {
  return node.matches?.(".outcome") ?? false;
}

/** Show a sentence at the end of a form, in the tone "good", "warn" or "bad". An empty one shows nothing. */
export function showOutcome(form, tone, sentence) {
  form.querySelector(".outcome")?.remove();
  if (!sentence) return;
  const outcome = document.createElement("p");
  outcome.className = `outcome ${tone}`;
  outcome.role = tone === "bad" ? "alert" : "status";
  outcome.textContent = sentence;
  form.append(outcome);
}

/** Whether a form that the server no longer shows should stay, since a person is looking at it. */
export function shouldStay(form) {
  return holdsPointersPlace(form) || form.matches(":focus-within, :has(.outcome)") || editedFields(form).length > 0;
}

/** Close a form that the server no longer shows. It goes soon, unless it holds text that was never sent. */
export function close(form) {
  if ("closed" in form.dataset) return;
  const wasSent = form.matches(":has(.outcome.good)");
  const hasUnsentText = !wasSent && editedFields(form).length > 0;
  form.dataset.closed = hasUnsentText ? Infinity : performance.now() + LINGER_MILLISECONDS;
  if (!form.matches(":has(.outcome)")) showOutcome(form, "warn", GONE);
  for (const button of form.querySelectorAll("button")) button.ariaDisabled = "true";
}

/** Open a closed form again, as the server shows it once more. */
export function reopen(form) {
  if (!("closed" in form.dataset)) return;
  delete form.dataset.closed;
  form.querySelector(".outcome:not(.bad)")?.remove();
}

export function removeClosedForms() {
  const forms = [...document.querySelectorAll("form[data-closed]")].filter((form) => !holdsPointersPlace(form));
  const due = forms.filter((form) => Number(form.dataset.closed) < performance.now());
  if (due.length) steadily(() => due.forEach((form) => form.remove()));
}
