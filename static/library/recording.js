// The recording page: the viewer's span and channels go to the form that diagnoses again, and conclusions to the report.
import { ask } from "../site/connection.js";
import { hasDraft, markSaved } from "../site/drafts.js";
import { shownChannels } from "./viewer.js";

const form = document.getElementById("diagnose-again");
form?.querySelector("[data-use-view]").addEventListener("click", () => {
  const [start, end] = document.getElementById("viewer").dataset.view.split(",");
  form.elements.start_s.value = Number(Number(start).toFixed(6));
  form.elements.end_s.value = Number(Number(end).toFixed(6));
});
form?.querySelector("[data-use-channels]").addEventListener("click", () => {
  const quoted = (name) => (/[",]/.test(name) ? `"${name.replaceAll('"', '""')}"` : name);
  form.elements.channels.value = shownChannels().map(quoted).join(", ");
});

// What those buttons fill in is a draft like any other.
form?.addEventListener("click", ({ target }) => target.type === "button" && form.dispatchEvent(new Event("input")));

const conclusions = document.querySelector("#conclusions form");
document.querySelector("[data-report]")?.addEventListener("click", async (event) => {
  if (!conclusions || !hasDraft(conclusions)) return;
  event.preventDefault();
  const typed = new FormData(conclusions);
  const answer = await ask(conclusions.action, { form: typed, expected: [409] }).catch(() => null);
  // A colleague's text is in the way, and the server shows both.
  if (answer?.status === 409) conclusions.requestSubmit();
  if (!answer?.ok) return;
  conclusions.elements.based_on.value = typed.get("conclusions");
  markSaved(conclusions, typed);
  location.assign(event.target.href);
});

// A link to a folded part opens it.
const unfold = () => document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");
addEventListener("hashchange", unfold);
unfold();
if (new URLSearchParams(location.search).has("bus")) document.getElementById("waveform-section").scrollIntoView();
