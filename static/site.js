// What every page has: forms that are sent once, menus that close again, and buttons that copy.
import { renewTokens } from "./site/connection.js";
import "./site/drafts.js";
import "./site/ticks.js";

// Long enough for a slow answer; after it, a form whose sending was stopped can be sent again.
const RESEND_AFTER_MS = 15_000;
const openMenus = () => document.querySelectorAll("details.menu[open]");
let sentAt = new WeakMap();

// On the window, so that a script that sends the form itself has had its say.
addEventListener("submit", (event) => {
  const { target: form, submitter, timeStamp } = event;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  if (timeStamp - sentAt.get(form) < RESEND_AFTER_MS) return event.preventDefault();
  if (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm)) return event.preventDefault();
  sentAt.set(form, timeStamp);
  renewTokens();
});
addEventListener("pageshow", () => (sentAt = new WeakMap()));

document.addEventListener("click", async ({ target }) => {
  for (const menu of openMenus()) menu.open = menu.contains(target);
  if (!target.matches("[data-copies]")) return;
  const field = document.getElementById(target.dataset.copies);
  field.select();
  // There is no clipboard over plain HTTP from another machine; the text is then selected, ready for Ctrl-C.
  await navigator.clipboard?.writeText(field.value).then(() => (target.textContent = "Copied"));
});
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") for (const menu of openMenus()) menu.open = false;
});
