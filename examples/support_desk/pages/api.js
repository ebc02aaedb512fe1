// What both pages share: calling the server, and trying again while it is away.

// DEMO: the link that the server prints has the user's key after its "#".
const headers = { authorization: `Bearer ${location.hash.slice(1)}`, "content-type": "application/json" };
addEventListener("hashchange", () => location.reload());

/** An answer of the server's that trying again will not change. */
export class Refusal extends Error {}

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

/** Gets a path, or posts a body to it. */
export async function request(path, { body, signal } = {}) {
  const response = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  if (response.ok) return response;
  if (response.status === 401) throw new Refusal("To sign in, open one of the links that the server has printed.");
  const { error } = await response.json();
  throw response.status < 500 && response.status !== 429 ? new Refusal(error.message) : new Error(error.message);
}

export const read = async (path, options) => (await request(path, options)).json();

/** Yields the server-sent events of a response. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
  }
}

/** Does the work, and does it again until the server has answered. */
export async function persist(work) {
  while (true) {
    try {
      return await work();
    } catch (error) {
      setText("#problem", error instanceof Refusal ? error.message : "The server is away. Reconnecting…");
      if (error instanceof Refusal) throw error;
      await sleep(0.5);
    }
  }
}

/** Shows a text as text, never as markup. One that has not changed is not read aloud again. */
export function setText(target, text) {
  const element = typeof target === "string" ? document.querySelector(target) : target;
  if (element.textContent !== text) element.textContent = text;
}
