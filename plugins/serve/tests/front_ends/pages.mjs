// Chat pages on the real clients, which a test drives by posting {page, method, args} to the printed port.
import { createServer } from "node:http";
import { randomUUID } from "node:crypto";
import { HttpAgent } from "@ag-ui/client";
import {
  AbstractChat,
  DefaultChatTransport,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  validateUIMessages,
} from "ai";

// The AG-UI client only warns of a field or an event that its protocol lacks.
let warnings = [];
console.warn = (text) => warnings.push(text);
console.error = () => {};

const moment = () => new Promise((resolve) => setTimeout(resolve, 5));

class Page {
  errors = [];

  constructor({ url, thread, user, tools }) {
    Object.assign(this, { url, thread, tools, headers: { authorization: `Bearer ${user}` } });
  }

  async fetchThread(after = "") {
    const response = await fetch(`${this.url}/${this.thread}?after=${after}`, { headers: this.headers });
    this.stored = await response.json();
    return this.stored;
  }

  /** Waits for a turn that the page has not seen, and shows the thread to that turn's end. */
  watch() {
    return this.load(this.stored.version);
  }

  async stop() {
    await fetch(`${this.url}/${this.thread}/stop`, { method: "POST", headers: this.headers });
  }

  /** Has the same address lead to another server, as a load balancer would. */
  moveTo(origin) {
    this.url = origin + new URL(this.url).pathname;
    this.errors = [];
  }

  fetch = (url, options) => fetch(new URL(new URL(url).pathname, this.url), options);

  async until(text) {
    while (!JSON.stringify(this.messages).includes(text) && !this.errors.length) await moment();
  }

  view() {
    const { messages, errors, stored, state, outcome, custom, handed } = this;
    return { lines: this.lines(), asked: this.asked(), messages, errors, stored, state, outcome, custom, handed };
  }
}

class Chat extends AbstractChat {}

class VercelPage extends Page {
  custom = [];
  handed = [];

  constructor(settings) {
    super(settings);
    const { url, headers, fetch, tools } = this;
    this.chat = new Chat({
      id: this.thread,
      transport: new DefaultChatTransport({ api: url, headers, fetch, body: { tools } }),
      state: {
        status: "ready",
        messages: [],
        pushMessage(message) { this.messages = [...this.messages, structuredClone(message)]; },
        popMessage() { this.messages = this.messages.slice(0, -1); },
        replaceMessage(index, message) { this.messages = this.messages.with(index, structuredClone(message)); },
        snapshot: structuredClone,
      },
      onError: (error) => this.errors.push(error.message),
      onData: (part) => part.transient && this.custom.push(part.data),
      onToolCall: ({ toolCall }) => void this.handed.push(toolCall.toolCallId),
      sendAutomaticallyWhen: (chat) =>
        lastAssistantMessageIsCompleteWithApprovalResponses(chat) || lastAssistantMessageIsCompleteWithToolCalls(chat),
    });
  }

  get messages() { return this.chat.messages; }

  send(text, { ifBusy, file, id } = {}) {
    const files = file ? [{ type: "file", mediaType: "image/png", url: file }] : [];
    return this.chat.sendMessage({ id, parts: [{ type: "text", text }, ...files] }, { body: { ifBusy } });
  }

  edit(text) {
    return this.chat.sendMessage({ text, messageId: this.messages[0].id });
  }

  regenerate(index) {
    return this.chat.regenerate({ messageId: this.messages[index]?.id });
  }

  async answer(answers) {
    const resume = {};
    for (const [{ id, kind, call }, answer] of this.asked().map((each, index) => [each, answers[index]])) {
      if (kind === "approval") await this.chat.addToolApprovalResponse({ id, ...answer });
      else if (kind === "question") resume[id] = answer;
      else if (answer.error) await this.chat.addToolOutput({ toolCallId: call, state: "output-error", errorText: answer.error });
      else await this.chat.addToolOutput({ toolCallId: call, output: answer });
    }
    if (Object.keys(resume).length) return this.chat.sendMessage(undefined, { body: { resume } });
    do await moment();
    while (["submitted", "streaming"].includes(this.chat.status));
  }

  async load(after) {
    const { messages } = await this.fetchThread(after);
    this.chat.messages = messages.length ? await validateUIMessages({ messages }) : [];
    await this.chat.resumeStream();
  }

  rejoin() { return this.chat.resumeStream(); }

  leave() { return this.chat.stop(); }

  asked() {
    return (this.messages.at(-1)?.parts ?? []).flatMap((part) => {
      if (part.state === "approval-requested") {
        const { id, descriptor } = part.approval;
        return { kind: "approval", id, call: part.toolCallId, preview: descriptor?.preview };
      }
      if (part.state === "input-available" && !part.providerExecuted) return { kind: "tool", call: part.toolCallId };
      if (part.type === "data-interrupt" && !part.data.answered) return { kind: "question", id: part.id, value: part.data.value };
      return [];
    });
  }

  lines() {
    return this.messages.flatMap(({ role, parts }) =>
      parts.flatMap((part) => {
        if (part.providerMetadata?.agentcore?.retracted) return [];
        if (part.type === "text") return `${role}: ${part.text}`;
        if (part.type === "reasoning") return `reasoning: ${part.text}`;
        if (part.type === "file") return `file: ${part.mediaType}`;
        if (part.type === "source-url") return `source: ${part.url}`;
        if (!isToolUIPart(part)) return [];
        const output = part.preliminary ? `${part.output.message}...` : (part.output ?? part.errorText);
        return callLine(getToolName(part), part.input, part.state === "output-denied" ? "denied" : output);
      }),
    );
  }
}

class AgUiPage extends Page {
  custom = [];
  handed = [];

  constructor(settings) {
    super(settings);
    this.agent = new HttpAgent({ url: this.url, headers: this.headers, fetch: this.fetch, threadId: this.thread });
    this.agent.subscribe({
      onRunErrorEvent: ({ event }) => void this.errors.push(event.message),
      onCustomEvent: ({ event }) => void this.custom.push(event.value),
      onRunFinishedEvent: ({ outcome, pendingToolCallIds = [] }) => {
        this.outcome = outcome;
        this.pendingCalls = pendingToolCallIds;
        this.handed.push(...pendingToolCallIds);
      },
    });
  }

  get messages() { return this.agent.messages; }

  get state() { return this.agent.state; }

  async run(parameters = {}) {
    await this.agent.runAgent({ tools: this.tools, ...parameters }).catch((error) => this.errors.push(error.message));
  }

  send(text, { ifBusy, file, id = randomUUID() } = {}) {
    const data = file?.split("base64,")[1];
    const source = { type: data ? "data" : "url", value: data ?? file, mimeType: "image/png" };
    this.agent.addMessage({ id, role: "user", content: file ? [{ type: "text", text }, { type: "image", source }] : text });
    const resume = this.agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
    return this.run({ forwardedProps: { ifBusy }, resume });
  }

  edit(text) {
    this.agent.setMessages([{ ...this.messages[0], content: text }]);
    return this.run();
  }

  regenerate(index) {
    if (index !== undefined) this.agent.setMessages(this.messages.slice(0, index));
    return this.run({ forwardedProps: { regenerate: true } });
  }

  answer(answers) {
    const resume = [];
    for (const [{ id, kind, call }, answer] of this.asked().map((each, index) => [each, answers[index]])) {
      const content = typeof answer === "string" ? answer : JSON.stringify(answer);
      if (kind === "tool") this.agent.addMessage({ id: randomUUID(), role: "tool", toolCallId: call, content, error: answer.error });
      else resume.push({ interruptId: id, status: "resolved", payload: answer });
    }
    return this.run({ resume });
  }

  async load(after) {
    this.agent.setMessages((await this.fetchThread(after)).messages);
    await this.run();
  }

  rejoin() { return this.run(); }

  leave() { this.agent.abortRun(); }

  asked() {
    const interrupts = this.agent.pendingInterrupts.map(({ id, toolCallId, metadata }) =>
      toolCallId
        ? { kind: "approval", id, call: toolCallId, preview: metadata?.preview }
        : { kind: "question", id, value: metadata.value },
    );
    return [...interrupts, ...(this.pendingCalls ?? []).map((call) => ({ kind: "tool", call }))];
  }

  lines() {
    const outputOf = (id) => {
      const progress = this.messages.find((each) => each.role === "activity" && each.content.toolCallId === id);
      const result = this.messages.findLast((each) => each.toolCallId === id);
      return result ? result.content : progress && `${progress.content.message}...`;
    };
    return this.messages.flatMap(({ role, content, toolCalls = [], metadata: { files = [], sources = [] } = {} }) => {
      if (role === "tool" || role === "activity") return [];
      const parts = Array.isArray(content) ? content : content ? [{ text: content }] : [];
      return [
        ...[...parts, ...files].map((part) => (part.source ? `file: ${part.source.mimeType}` : `${role}: ${part.text}`)),
        ...sources.map(({ url }) => `source: ${url}`),
        ...toolCalls.map(({ id, function: call }) => callLine(call.name, JSON.parse(call.arguments), outputOf(id))),
      ];
    });
  }
}

function callLine(name, input, output) {
  if (typeof output === "string" && output.startsWith("{")) output = JSON.parse(output);
  const shown = typeof output === "object" ? JSON.stringify(output) : output;
  return `${name}(${Object.values(input).join(", ")})${shown ? `: ${shown}` : ""}`;
}

const pages = new Map();
const server = createServer(async (request, response) => {
  const chunks = [];
  for await (const chunk of request) chunks.push(chunk);
  const { page, method, args } = JSON.parse(Buffer.concat(chunks));
  try {
    if (method === "open") pages.set(page, new (args[0].url.endsWith("ag-ui") ? AgUiPage : VercelPage)(args[0]));
    else await pages.get(page)[method](...args);
    response.end(JSON.stringify({ ...pages.get(page).view(), warnings }));
  } catch (error) {
    response.writeHead(500).end(error.stack);
  }
  warnings = [];
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", process.exit).resume();
