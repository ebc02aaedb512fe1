// Live updates, local times and shortcuts. Every page works without this.
"use strict";

const POLL_MILLISECONDS = 600;
const SETTLE_MILLISECONDS = 700;
const FOCUSABLE = "a, button, input, select, summary, textarea, [tabindex]";

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

// What a person has opened, typed or focused outlives an update.
function replace(live, fresh) {
  // In a form, `.id` is the field of that name.
  const twin = (element) => fresh.querySelector(`#${CSS.escape(element.getAttribute("id"))}`);
  const focused = live.contains(document.activeElement) ? document.activeElement : null;
  const owner = focused?.closest("[id]");
  const place = owner ? [...owner.querySelectorAll(FOCUSABLE)].indexOf(focused) : -1;
  const tops = new Map([...live.querySelectorAll("form[id]")].map((card) => [card, card.offsetTop]));
  const followsEnd = live.querySelector("[role=log]") && innerHeight + scrollY >= document.body.scrollHeight - 80;

  for (const details of live.querySelectorAll("details[id]")) twin(details)?.toggleAttribute("open", details.open);
  showLocalTimes(fresh);
  for (const card of live.querySelectorAll("form[id]")) twin(card)?.replaceWith(card);
  live.replaceWith(fresh);
  // A card that has just moved must not take a click that was meant for another.
  for (const card of fresh.querySelectorAll("form[id]")) {
    if (tops.get(card) === card.offsetTop) continue;
    card.classList.add("moved");
    setTimeout(() => card.classList.remove("moved"), SETTLE_MILLISECONDS);
  }

  // Never by position alone: another call's Approve button may have moved there.
  const link = focused?.href && [...fresh.querySelectorAll("a")].find((each) => each.href === focused.href);
  const kept = owner && owner !== live && twin(owner)?.querySelectorAll(FOCUSABLE)[place];
  (kept || link || null)?.focus({ preventScroll: true });
  if (followsEnd) scrollTo(0, document.body.scrollHeight);
}

async function refresh() {
  const live = document.getElementById("live");
  const version = await fetch(live.dataset.watch);
  if (version.redirected) return location.reload(); // The session has ended.
  if (!version.ok) throw new Error(version.statusText);
  if ((await version.text()) === live.dataset.version) return;
  const html = await (await fetch(location.href)).text();
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("live");
  if (fresh.dataset.watch) replace(live, document.adoptNode(fresh));
  else live.dataset.version = ""; // It could not be read just then. Try again.
}

async function watch() {
  const offline = document.getElementById("offline");
  const began = performance.now();
  if (!document.hidden) offline.hidden = await refresh().then(() => true, () => false);
  setTimeout(watch, Math.max(POLL_MILLISECONDS, 3 * (performance.now() - began)));
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea")) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.target.matches(".composer textarea")) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});

showLocalTimes(document);
if (document.querySelector("[role=log]")) scrollTo(0, document.body.scrollHeight);
if (document.getElementById("live").dataset.watch) setTimeout(watch, POLL_MILLISECONDS);
