// Starts a page's live updates, and adds its shortcuts and guards.

import { editedFields, restoreDrafts } from "./drafts.js";
import "./forms.js";
import { showLocalTimes, watch } from "./live.js";

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  const isPlainEnter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (event.key === "/" && search && !event.target.matches("input, textarea")) {
    event.preventDefault();
    search.focus();
  } else if (isPlainEnter && event.target.matches(".composer textarea")) {
    event.preventDefault();
    if (event.target.value.trim()) event.target.form.requestSubmit();
  }
});

// An edit that is out of sight could be approved unseen.
document.addEventListener("click", (event) => {
  const section = event.target.closest(".ask [open] > summary")?.parentElement;
  if (section && editedFields(section).length) event.preventDefault();
});

showLocalTimes(document);
restoreDrafts();
if (document.querySelector("[data-follows-end]") && !location.hash) scrollTo(0, document.body.scrollHeight);
watch();
