// Labelling by keyboard. The server renders the panel; this marks spans, sends the form and draws what comes back.
import { band, onKeys, onMark, reveal, setMarks, show, shownChannels } from "./viewer.js";

const panel = document.getElementById("label-panel");
const problem = document.getElementById("label-problem");
const digits = Math.max(2, Math.ceil(Math.log10(document.getElementById("viewer").dataset.rate)));
const form = () => panel.querySelector("#label-form");
const field = (name) => form().elements[name];
const span = () => ["start_s", "end_s"].map((name) => Number(field(name).value));
const rows = (kind = "") => [...panel.querySelectorAll(`tr[data-choose^="${kind}"]`)];
const spanOf = (row) => [Number(row.dataset.start), Number(row.dataset.end)];
let queue = Promise.resolve();

// Keys can come faster than answers, so each action waits its turn and then sees the panel as the last one left it.
const inTurn = (action) => (...given) => void (queue = queue.then(() => action(...given)).catch(report));

function report() {
  problem.textContent = "That was not saved: the server did not answer, or you are signed out. What you typed is still here.";
}

function drawMarks() {
  const style = getComputedStyle(document.documentElement);
  const labels = rows("label").map((row) => {
    const fillcolor = style.getPropertyValue(`--${row.dataset.verdict}`) || "#595959";
    const label = { text: row.dataset.verdict, font: { color: "#ffffff", size: 11 } };
    return band(spanOf(row), { y0: 0, y1: 14, ysizemode: "pixel", yanchor: 1, fillcolor, line: { width: 0 }, label });
  });
  setMarks(form() ? [...labels, band(span(), { line: { color: "#E69F00", width: 2 } })] : labels);
}

async function replacePanel(url, options = {}) {
  const response = await fetch(url, { ...options, headers: { "HX-Request": "true" }, redirect: "error" });
  if (!response.ok) return report();
  problem.textContent = "";
  panel.innerHTML = await response.text();
  htmx.trigger(panel, "htmx:afterSettle");
  drawMarks();
}

function send(name, value) {
  const body = new FormData(form());
  body.set(name, value);
  return replacePanel(location.pathname, { method: "POST", body });
}

async function choose(row) {
  if (!row) return;
  await replacePanel(`${location.pathname}?${row.dataset.choose}`);
  reveal(...spanOf(row));
}

function step(by) {
  const all = rows();
  const at = all.findIndex((row) => row.ariaCurrent);
  return choose(all.at(at < 0 ? Math.min(by, 0) : (at + by) % all.length));
}

function mark(from, to, { shiftKey }) {
  if (to === null) return choose(rows().findLast((row) => spanOf(row)[0] <= from && from <= spanOf(row)[1]));
  if (!shiftKey) {
    const stale = field("label").value ? ["verdict", "channel_lines", "source_bus", "frequency_hz", "note"] : [];
    if (field("event").value) stale.push("frequency_hz");
    for (const name of [...stale, "label", "version", "event"]) field(name).value = "";
    for (const row of rows()) row.ariaCurrent = null;
    for (const part of panel.querySelectorAll("[data-chosen-only]")) part.hidden = true;
    panel.querySelector("[data-target]").textContent = "New label";
  }
  field("start_s").value = from.toFixed(digits);
  field("end_s").value = to.toFixed(digits);
  drawMarks();
}

const press = (key) => () => {
  const button = document.querySelector(`[data-key="${key}"]:not([hidden])`);
  if (button?.href) location.assign(button.href);
  else if (button) return send(button.name, button.value);
};

panel.addEventListener("click", ({ target }) => {
  if (target.closest("[data-use-channels]")) field("channel_lines").value = shownChannels().join("\n");
  if (target.closest("[data-pick]")) inTurn(choose)(target.closest("tr"));
});
panel.addEventListener("submit", (event) => {
  event.preventDefault();
  inTurn(send)(event.submitter.name, event.submitter.value);
});
panel.addEventListener("change", drawMarks);
panel.addEventListener("keydown", ({ key, target }) => key === "Escape" && target.blur());
if (form()) {
  onMark(inTurn(mark));
  onKeys(Object.fromEntries(["f", "n", "o", "a", "u", "Delete"].map((key) => [key, inTurn(press(key))])));
  onKeys({ e: inTurn(() => field("source_bus").focus()), z: inTurn(() => show(...span())) });
}
onKeys({ j: inTurn(press("j")), "[": inTurn(() => step(-1)), "]": inTurn(() => step(1)) });
drawMarks();
