// The customer's page, over AG-UI. It shows what the server has stored, so a reload or a restart loses nothing.

import { events, persist, read, request, setText, sleep } from "./api.js";

const THREAD = "support"; // Each user has their own thread of this name.
const log = document.querySelector("#messages");
const form = document.querySelector("form");

let thread = { messages: [], queued: [], waitingForReview: [] };
let unsent = [];
let sending = Promise.resolve();
let reading = new AbortController();

/** Reads the thread once it is past that version, and follows its turn. Returns the version that is shown. */
async function catchUp(version) {
  reading = new AbortController();
  try {
    thread = await read(`agent/ag-ui/${THREAD}?after=${version}`, { signal: reading.signal });
  } catch (error) {
    if (reading.signal.aborted) return "";
    throw error;
  }
  setText("#problem", "");
  render();
  if (thread.version === version) await sleep(0.2); // A server that is shutting down answers at once.
  if (!thread.running) return thread.version;
  const response = await request(`agent/ag-ui/${THREAD}/stream`);
  if (response.status === 204) return "";
  for await (const event of events(response)) {
    if (event.type === "RUN_ERROR") await sleep(0.5);
    else apply(event);
  }
  return "";
}

function apply(event) {
  if (event.type === "MESSAGES_SNAPSHOT") {
    thread.messages = event.messages;
  } else if (event.type === "TEXT_MESSAGE_START") {
    thread.messages.push({ id: event.messageId, role: "assistant", content: "" });
  } else if (event.type === "TEXT_MESSAGE_CONTENT") {
    thread.messages.findLast(({ id }) => id === event.messageId).content += event.delta;
  }
  render();
}

/** Hands a message to the server. Its id makes it run once, however often it is sent. */
async function send({ id, text }) {
  const body = { threadId: THREAD, runId: id, messages: [{ id, role: "user", content: text }] };
  try {
    const response = await persist(() => request("agent/ag-ui", { body }));
    response.body.cancel().catch(() => {}); // The turn goes on, and `catchUp` follows it.
    thread.queued.push({ id, text });
    reading.abort();
  } catch {
    form.text.value ||= text;
  }
  unsent = unsent.filter((message) => message.id !== id);
  render();
}

function render() {
  const bubbles = new Map();
  const add = (id, kind, text) => bubbles.has(id) || bubbles.set(id, { kind, text });
  for (const { id, role, content } of thread.messages) {
    if (content && (role === "user" || role === "assistant")) add(id, role, content);
  }
  for (const { id, text } of thread.queued) add(id, "user queued", text);
  for (const { id, text } of unsent) add(id, "user unsent", text);

  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  [...bubbles.values()].forEach(({ kind, text }, index) => {
    const bubble = log.children[index] ?? log.appendChild(document.createElement("p"));
    bubble.className = kind;
    setText(bubble, text);
  });
  while (log.children.length > bubbles.size) log.lastChild.remove();
  setText("#status", status());
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

function status() {
  const last = thread.messages.at(-1);
  if (thread.running) return "The assistant is writing…";
  if (last && last.role !== "assistant") return "The assistant could not answer. Please write again.";
  return thread.waitingForReview.map(({ args }) => `The refund of order ${args.order_id} waits for a reviewer.`).join(" ");
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const message = { id: crypto.randomUUID(), text: form.text.value.trim() };
  if (!message.text) return;
  form.reset();
  unsent.push(message);
  render();
  log.scrollTop = log.scrollHeight;
  sending = sending.then(() => send(message)); // One at a time, so that they keep their order.
});

const account = await persist(() => read("account"));
setText("#account", `Demo sign-in: ${account.name}`);
for (let version = ""; ; ) {
  version = await persist(() => {
    const known = version;
    version = ""; // After a lost connection, read at once.
    return catchUp(known);
  });
}
