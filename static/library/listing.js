// The list of recordings: work under way shows as it ends.
import { ask } from "../site/connection.js";

const REFRESH_MS = 1000;
const inUse = (part) => part.querySelector("[name=chosen]:checked, :focus, .menu[open]");

while (document.querySelector("[data-refresh]")) {
  await new Promise((done) => setTimeout(done, REFRESH_MS));
  if (document.hidden) continue;
  const text = await ask(location).then((response) => response.text(), String);
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const part of document.querySelectorAll("#demo-guide, #label-tools, #listing")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || inUse(part)) continue;
    part.replaceWith(fresh);
    htmx.trigger(fresh, "htmx:afterSettle");
  }
}
