// The recording page: the viewer's span and channels can be handed to the form that diagnoses again.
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
// A link to a folded part opens it.
const unfold = () => document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");
addEventListener("hashchange", unfold);
unfold();
if (new URLSearchParams(location.search).has("bus")) document.getElementById("waveform-section").scrollIntoView();
