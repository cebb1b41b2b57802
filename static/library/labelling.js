// Labelling by keyboard. The server renders the panel; this marks spans, sends the form and draws what comes back.
import { ask } from "../site/connection.js";
import { band, onKeys, onMark, reveal, setMarks, show, shownChannels } from "./viewer.js";

const SPAN = ["start_s", "end_s"];
const DETAILS = ["unsaved_verdict", "source_bus", "frequency_hz", "channel_lines", "note"];
const ALL = [...SPAN, ...DETAILS];
const panel = document.getElementById("label-panel");
const digits = Math.max(2, Math.ceil(Math.log10(document.getElementById("viewer").dataset.rate)));
const form = () => panel.querySelector("#label-form");
const field = (name) => form().elements[name];
const values = () => Object.fromEntries(form() ? ALL.map((name) => [name, field(name).value]) : []);
const span = () => SPAN.map((name) => Number(field(name).value.replace(",", ".")));
const rows = (selector = "[data-choose]") => [...panel.querySelectorAll(selector)];
const spanOf = (row) => [Number(row.dataset.start), Number(row.dataset.end)];
const isEdited = (names) => names.some((name) => values()[name] !== stored[name]);
// The fields as the server last had them.
let stored = values();
let [waiting, warned, leaving] = [[], false, false];

// Keys can come faster than answers, so each action waits its turn and then sees the panel as the last one left it.
// One that fails returns false, and those behind it are dropped: they were pressed in the belief that it would work.
const inTurn = (action) => async (...given) => {
  if (leaving || waiting.push(() => action(...given)) > 1) return;
  while (waiting.length) {
    const worked = await Promise.resolve().then(waiting[0]).catch(failed);
    waiting = worked === false ? [] : waiting.slice(1);
  }
};

function warn(text) {
  if (!form()) return false;
  form().querySelector("[role=status]").textContent = "";
  form().querySelector("[role=alert]").textContent = text;
  return false;
}

const failed = () => warn("Not saved: the server did not take it. What you typed is still here.");

function drawMarks() {
  const style = getComputedStyle(document.documentElement);
  const labels = rows("[data-verdict]").map((row) => {
    const fillcolor = style.getPropertyValue(`--${row.dataset.verdict}`) || "#595959";
    const label = { text: row.dataset.verdict, font: { color: "#ffffff", size: 11 } };
    return band(spanOf(row), { y0: 0, y1: 14, ysizemode: "pixel", yanchor: 1, fillcolor, line: { width: 0 }, label });
  });
  setMarks(form() ? [...labels, band(span(), { line: { color: "#E69F00", width: 2 } })] : labels);
}

function edited() {
  warned = false;
  form().querySelector("[role=status]").textContent = isEdited(ALL) ? "Not saved yet." : "";
  drawMarks();
}

async function replacePanel(url, options) {
  const asked = values();
  const html = await (await ask(url, options)).text();
  // Typing goes on while the answer is on its way.
  const typed = Object.entries(values()).filter(([name, value]) => value !== asked[name]);
  const { name: focused, selectionStart, selectionEnd } = document.activeElement;
  panel.innerHTML = html;
  htmx.trigger(panel, "htmx:afterSettle");
  const refused = Boolean(form()?.matches("[data-refused]"));
  if (!refused) stored = values();
  for (const [name, value] of typed) field(name).value = value;
  if (ALL.includes(focused)) {
    field(focused).focus();
    field(focused).setSelectionRange(selectionStart, selectionEnd);
  }
  warned = false;
  typed.length ? edited() : drawMarks();
  return !refused;
}

function send(name, value) {
  if (name === "verdict") field("unsaved_verdict").value = value;
  const data = new FormData(form());
  data.set(name, value);
  return replacePanel(location.pathname, { form: data });
}

// Before something else is taken in hand, edits are saved. Those that cannot be are given up only when asked twice.
function putDown(names) {
  if (!isEdited(field("label").value ? ALL : names) || warned) return true;
  const hasVerdict = field("label").value || field("unsaved_verdict").value;
  if (hasVerdict && !form().matches("[data-refused]")) return send("action", "save");
  warned = true;
  return warn("This label is not saved. Press F, N or O to save it, or do that again to give it up.");
}

async function choose(row) {
  if (!row) return;
  if (form() && !(await putDown(DETAILS))) return false;
  await replacePanel(`${location.pathname}?${row.dataset.choose}`);
  reveal(...spanOf(row));
}

function step(by) {
  const all = rows();
  const at = all.findIndex((row) => row.ariaCurrent);
  return choose(all.at(at < 0 ? Math.min(by, 0) : (at + by) % all.length));
}

async function mark(from, to, { shiftKey }) {
  if (to === null) return choose(rows().findLast((row) => spanOf(row)[0] <= from && from <= spanOf(row)[1]));
  if (!shiftKey) {
    if (!(await putDown([]))) return false;
    // What was typed for a suggestion stays; what came with it, or with a label, goes.
    const stale = field("label").value ? DETAILS : DETAILS.filter((name) => !isEdited([name]));
    for (const name of stale) field(name).value = stored[name] = "";
    for (const name of ["label", "version", "event", "unsaved_verdict"]) field(name).value = "";
    for (const row of rows()) row.ariaCurrent = null;
    for (const part of rows("[data-chosen-only]")) part.hidden = true;
    panel.querySelector("[data-target]").textContent = "New label";
    warn("");
  }
  field("start_s").value = from.toFixed(digits);
  field("end_s").value = to.toFixed(digits);
  edited();
}

async function goOn() {
  if (!(await putDown(ALL))) return false;
  leaving = true;
  location.assign(document.querySelector("[data-key=j]").href);
  return false;
}

const press = (key) => () => {
  const button = form().querySelector(`[data-key="${key}"]:not([hidden])`);
  if (button) return send(button.name, button.value);
};

panel.addEventListener("click", ({ target }) => {
  if (target.closest("[data-use-channels]")) (field("channel_lines").value = shownChannels().join("\n")), edited();
  if (target.closest("[data-pick]")) inTurn(choose)(target.closest("tr"));
});
panel.addEventListener("submit", (event) => {
  event.preventDefault();
  // So that the next key is a command, and not more text.
  document.activeElement.blur();
  inTurn(send)(event.submitter.name, event.submitter.value);
});
panel.addEventListener("input", edited);
panel.addEventListener("keydown", (event) => {
  if (event.key === "Escape") event.target.blur();
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("textarea")) return;
  event.preventDefault();
  form().requestSubmit(form().querySelector("[value=save]"));
});
if (form()) {
  onMark(inTurn(mark));
  onKeys(Object.fromEntries(["f", "n", "o", "a", "u", "Delete"].map((key) => [key, inTurn(press(key))])));
  // At once, or the letters that follow it would be taken for commands.
  onKeys({ e: () => (field("source_bus").focus(), field("source_bus").select()) });
  onKeys({ z: inTurn(() => show(...span())), j: inTurn(goOn) });
  document.querySelector("[data-key=j]").addEventListener("click", (event) => (event.preventDefault(), inTurn(goOn)()));
  addEventListener("beforeunload", (event) => !leaving && isEdited(DETAILS) && event.preventDefault());
  addEventListener("pageshow", () => (leaving = false));
}
onKeys({ "[": inTurn(() => step(-1)), "]": inTurn(() => step(1)) });
drawMarks();
