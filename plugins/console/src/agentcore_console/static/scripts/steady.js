// Keeps a change to the page from putting another button under a click.

// Longer than any double click, and than it takes to hold back a click that is under way.
const SETTLE_MILLISECONDS = 800;
const END_PIXELS = 80;

const room = document.documentElement.style;
let lastPress = -Infinity;
const timers = new WeakMap();

addEventListener("pointerdown", () => (lastPress = performance.now()), { capture: true });

/** Wait until the second press of a double click can no longer come. */
export async function pointerAtRest() {
  while (performance.now() < lastPress + SETTLE_MILLISECONDS) {
    await new Promise((resolve) => setTimeout(resolve, lastPress + SETTLE_MILLISECONDS - performance.now()));
  }
}

/** The forms whose buttons must not take a stray click. Sending a message is harmless. */
function guardedForms() {
  return [...document.querySelectorAll("main form[method=post]:not(.composer)")];
}

/** Where a form's buttons are in the window. */
function placeOf(form) {
  return (form.querySelector("button:not([hidden])") ?? form).getBoundingClientRect().top;
}

/** Which buttons a form has, and where across the window. */
function buttonsOf(form) {
  return [...form.querySelectorAll("button")].map((each) => `${each.value} ${each.getBoundingClientRect().left}`).join();
}

/** Whether a form is under the pointer, or in sight above one that is. If it went, another might take that place. */
export function holdsPointersPlace(form) {
  const hovered = guardedForms().find((each) => each.matches(":hover"));
  const { top, bottom } = form.getBoundingClientRect();
  return hovered !== undefined && bottom > 0 && top <= hovered.getBoundingClientRect().top;
}

/** Scroll by a distance, and add room above or below the page where it ends too soon for that. */
function scrollFreelyBy(distance) {
  const top = scrollY + distance - (parseFloat(room.paddingTop) || 0);
  room.paddingTop = `${Math.max(-top, 0)}px`;
  room.minHeight = `${top + innerHeight}px`;
  scrollTo(scrollX, Math.max(top, 0));
}

function ignoreClicksBriefly(form) {
  form.dataset.moved = "";
  clearTimeout(timers.get(form));
  timers.set(form, setTimeout(() => delete form.dataset.moved, SETTLE_MILLISECONDS));
}

/** Make a change, and scroll so that the form in use stays put. Any form that moves ignores clicks briefly. */
export function steadily(change) {
  const forms = guardedForms();
  const places = new Map(forms.map((form) => [form, placeOf(form)]));
  const buttons = new Map(forms.map((form) => [form, buttonsOf(form)]));
  const hovered = forms.find((form) => form.matches(":hover"));
  const inUse = hovered ?? forms.find((form) => form.matches(":focus-within"));
  const wasAtEnd = innerHeight + scrollY >= document.body.scrollHeight - END_PIXELS;

  change();

  if (hovered?.isConnected) {
    scrollFreelyBy(placeOf(hovered) - places.get(hovered));
  } else {
    room.paddingTop = room.minHeight = "";
    if (inUse?.isConnected) scrollBy(0, placeOf(inUse) - places.get(inUse));
    else if (wasAtEnd && document.querySelector("[data-follows-end]")) scrollTo(0, document.body.scrollHeight);
  }
  for (const form of guardedForms()) {
    const hasStayed = Math.abs(placeOf(form) - places.get(form)) < 1 && buttonsOf(form) === buttons.get(form);
    if (!hasStayed) ignoreClicksBriefly(form);
  }
}

// A double click on a link must not press what the new page has in its place.
guardedForms().forEach(ignoreClicksBriefly);
