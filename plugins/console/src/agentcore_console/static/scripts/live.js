// Keeps a page up to date, by merging each newer version into it with Idiomorph.

import { isEdited, isField, restoreDrafts } from "./drafts.js";
import { close, isOutcome, removeClosedForms, reopen, shouldStay } from "./outcomes.js";
import { pointerAtRest, steadily } from "./steady.js";

const POLL_MILLISECONDS = 600;
// A version can't tell that stored records were damaged. Reading the page again does.
const REREAD_MILLISECONDS = 10_000;
const OWN_ATTRIBUTES = ["open", "data-moved", "data-sending", "data-closed"];
const FORMS = "form[method=post][id]";

const main = document.querySelector("main");
let version = main.dataset.version;
let lastRead = performance.now();
let latestRefresh = Promise.resolve();

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

/** The element of `fresh` that stands where a form's neighbour on one side does, if an id tells. */
function neighbourIn(fresh, form, side, back) {
  let unnamed = 0;
  for (let sibling = form[side]; sibling; sibling = sibling[side]) {
    if (!sibling.hasAttribute("id")) {
      unnamed += 1;
      continue;
    }
    let twin = fresh.ownerDocument.getElementById(sibling.getAttribute("id"));
    if (!twin) continue;
    for (; unnamed && twin[back]?.matches(":not([id])"); unnamed -= 1) twin = twin[back];
    return twin;
  }
}

/** Give a form that stays its place in the newer page. The merge would otherwise push it past its siblings. */
function holdPlace(fresh, form) {
  const earlier = neighbourIn(fresh, form, "previousElementSibling", "nextElementSibling");
  if (earlier) earlier.after(form.cloneNode(true));
  else neighbourIn(fresh, form, "nextElementSibling", "previousElementSibling")?.before(form.cloneNode(true));
}

/** Make the page like `fresh`, except for what a person has opened, typed or is looking at. */
function merge(fresh) {
  const staying = [];
  for (const form of main.querySelectorAll(FORMS)) {
    if (fresh.ownerDocument.getElementById(form.getAttribute("id"))) reopen(form);
    else if (shouldStay(form)) staying.push(form);
  }
  staying.forEach(close);
  for (const form of staying) holdPlace(fresh, form);
  Idiomorph.morph(main, fresh.childNodes, {
    morphStyle: "innerHTML",
    callbacks: {
      beforeNodeMorphed: (node) => !isOutcome(node) && !staying.includes(node) && !(isField(node) && isEdited(node)),
      beforeNodeRemoved: (node) => !isOutcome(node) && !staying.some((form) => node.contains(form)),
      beforeAttributeUpdated: (name) => !OWN_ATTRIBUTES.includes(name),
    },
  });
  restoreDrafts();
}

/** Fetch the page, and return the id of the banner that says why it could not be, if any. */
async function update(known) {
  const response = await fetch(location.href, { headers: known ? { "If-None-Match": known } : {} });
  if (response.status === 304) return null;
  if (response.status >= 500) return "offline";
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (page.getElementById("sign-in")) return "signed-out";
  const fresh = page.querySelector("main");
  showLocalTimes(fresh);
  await pointerAtRest();
  steadily(() => merge(fresh));
  version = fresh.dataset.version;
  lastRead = performance.now();
  return null;
}

/** Bring the page up to date. One refresh waits for another, so an older page never replaces a newer. */
export function refresh({ force = false } = {}) {
  latestRefresh = latestRefresh.then(async () => {
    const trouble = await update(force ? null : version).catch(() => "offline");
    for (const banner of document.querySelectorAll(".trouble")) banner.hidden = banner.id !== trouble;
  });
  return latestRefresh;
}

export async function watch() {
  const began = performance.now();
  if ("version" in main.dataset && !document.hidden) await refresh({ force: began > lastRead + REREAD_MILLISECONDS });
  const took = performance.now() - began;
  await pointerAtRest();
  removeClosedForms();
  setTimeout(watch, Math.max(POLL_MILLISECONDS, took));
}
