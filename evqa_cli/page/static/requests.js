// Requests to the server.

export async function post(route, body = {}) {
  const isFile = body instanceof Blob;
  const options = {
    method: "POST",
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
    keepalive: route === "draft", // so that the last edit arrives though the page closes
  };
  const response = await fetch(`review/${route}`, options).catch(() => {
    throw new Error("evqa does not answer: start the command again, and leave this tab open");
  });
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(reply.problem ?? "evqa failed: its terminal says why");
  return reply;
}

let last = Promise.resolve();

/** For requests that change the queue: a draft must not overtake the save that follows it. */
export function postInTurn(route, body) {
  const reply = last.then(() => post(route, body));
  last = reply.catch(() => {});
  return reply;
}

export const photoUrl = (key) => `review/photo/${key}`;
