// The client for the routes that ../api.py registers.

// The server is unreachable or has a new session, so the request may be retried. Any other Error is a rejection.
export class ConnectionError extends Error {}

const HTTP_FORBIDDEN = 403;
const STOPPED_MESSAGE = "Review has stopped. Start it again and open its new link in this tab; your tally is kept.";

// Returns the parsed response, or throws an Error whose message is meant for the user.
export async function postJson(route, request = {}) {
  let response;
  let text;
  try {
    response = await fetch(`api/${route}`, { method: "POST", body: JSON.stringify(request) });
    text = await response.text();
  } catch {
    throw new ConnectionError(STOPPED_MESSAGE);
  }
  if (response.status === HTTP_FORBIDDEN) throw new ConnectionError(STOPPED_MESSAGE);
  if (!response.ok) throw new Error(text);
  return JSON.parse(text);
}
