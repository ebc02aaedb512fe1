// The reviewer's page. The server decides who may see and approve what, so a customer gains nothing by opening it.

import { Refusal, persist, read, request, setText, sleep } from "./api.js";

const cards = new Map();

async function refresh() {
  const [account, { data: approvals }] = await Promise.all([read("account"), read("agent/v1/approvals")]);
  setText("#account", `Demo sign-in: ${account.name}`);
  setText("#problem", "");
  setText("#status", approvals.length ? `Waiting: ${approvals.length}` : "Nothing waits for review.");

  // A card that stays is left alone, so that it keeps the focus and what was typed.
  const waiting = new Map(approvals.map((approval) => [routeOf(approval), approval]));
  for (const [route, card] of cards) {
    if (waiting.has(route)) continue;
    card.remove();
    cards.delete(route);
  }
  for (const [route, approval] of waiting) {
    if (!cards.has(route)) cards.set(route, addCard(approval, account.orders));
  }
}

function routeOf({ thread, id, user }) {
  const escape = encodeURIComponent;
  return `agent/v1/threads/${escape(thread)}/approvals/${escape(id)}?user=${escape(user)}`;
}

function addCard(approval, orders) {
  const { user, args, note } = approval;
  const order = orders.find(({ id, customer }) => id === Number(args.order_id) && customer === user);
  const card = document.querySelector("template").content.firstElementChild.cloneNode(true);
  setText(card.querySelector("h2"), `Refund order ${args.order_id} to ${user}`);
  setText(card.querySelector(".order"), order ? describe(order) : "This customer has no such order.");
  setText(card.querySelector("blockquote"), args.reason);
  setText(card.querySelector(".note"), note ?? "");
  const reason = card.querySelector("input");
  card.querySelector(".approve").onclick = () => decide(card, approval, { approved: true });
  card.querySelector(".reject").onclick = () => decide(card, approval, { approved: false, reason: reason.value });
  return document.querySelector("#approvals").appendChild(card);
}

function describe({ item, cents, is_refunded }) {
  return `${item}, $${(cents / 100).toFixed(2)}${is_refunded ? ", refunded already" : ""}`;
}

async function decide(card, approval, body) {
  const controls = card.querySelector("fieldset");
  document.querySelector("#status").focus();
  controls.disabled = true;
  try {
    await request(routeOf(approval), { body });
  } catch (error) {
    // If the server has stored the decision, it carries it out even after a crash, and this card goes.
    setText(card.querySelector(".error"), error instanceof Refusal ? error.message : "No answer. If this stays, try again.");
    controls.disabled = false;
  }
}

while (true) {
  await persist(refresh);
  await sleep(1);
}
