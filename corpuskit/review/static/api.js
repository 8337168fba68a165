// Requests to the server. The secret is in the URL's fragment, which browsers never send.

export const session = { corpus: "" };

export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function postJson(path, body = null) {
  let response;
  try {
    response = await fetch(`/api/${path}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${location.hash.slice(1)}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
  } catch {
    throw new RequestError("The server is unreachable, so this was not saved. Earlier decisions are on disk.");
  }
  if (response.ok) return response.json();
  const content = await response.json().catch(() => ({ error: `HTTP ${response.status}: see the terminal` }));
  throw new RequestError(content.error, response.status);
}

export function callCorpus(name, body) {
  return postJson(`${session.corpus}/${name}`, body);
}
