// Every request that a script makes goes through here or htmx, so that a page says when it has lost the server.
const notice = document.getElementById("connection");
const PATIENCE_MS = 60_000;

function tell(status) {
  const trouble = status === 401 ? "signed-out" : !status || [502, 503, 504].includes(status) ? "no-answer" : "";
  notice.hidden = !trouble;
  for (const text of notice.querySelectorAll("[data-trouble]")) text.hidden = text.dataset.trouble !== trouble;
}

// Signing in again, in another tab, changes the token that this page was made with.
export function renewTokens() {
  const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? "";
  if (token) for (const field of document.querySelectorAll("[name=csrfmiddlewaretoken]")) field.value = token;
  return token;
}

// As `fetch`, but it fails unless the answer is a success, or one of the `expected` statuses.
export async function ask(url, { expected = [], signal, form, ...options } = {}) {
  const headers = { "HX-Request": "true", "X-CSRFToken": renewTokens() };
  form?.delete("csrfmiddlewaretoken");
  const signals = [AbortSignal.timeout(PATIENCE_MS), signal].filter(Boolean);
  const sent = { ...options, ...(form && { method: "POST", body: form }), headers, signal: AbortSignal.any(signals) };
  const response = await fetch(url, sent).catch((error) => {
    if (!signal?.aborted) tell(0);
    throw error;
  });
  tell(response.status);
  if (!response.ok && !expected.includes(response.status)) throw new Error(`The server answered ${response.status}.`);
  return response;
}

htmx.config.timeout = PATIENCE_MS;
document.addEventListener("htmx:configRequest", ({ detail }) => (detail.headers["X-CSRFToken"] = renewTokens()));
for (const ending of ["htmx:afterOnLoad", "htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(ending, ({ detail }) => tell(detail.xhr.status));
}
// For the figures' script, which is not a module, since reports embed it.
window.oscAsk = ask;
