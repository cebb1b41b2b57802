// What is typed into a form with `data-keep-draft` outlasts a reload, a visit to another page and an expired sign-in.
const TYPING_PAUSE_MS = 2000;
const { user } = document.body.dataset;
const drafts = JSON.parse(sessionStorage.getItem("drafts")) ?? {};
const store = () => sessionStorage.setItem("drafts", JSON.stringify(drafts));
const keyOf = (form) => `${user} ${form.getAttribute("action")}`;
const fieldsOf = (form) => [...form.querySelectorAll("textarea, select, input:not([name=csrfmiddlewaretoken])")];
const served = new WeakMap();
let typedAt = -Infinity;

export const hasDraft = (form) => keyOf(form) in drafts;

// Call it when a script has saved the form's `data`, which is then no draft.
export function markSaved(form, data) {
  for (const field of fieldsOf(form)) served.set(field, data.get(field.name));
  keep(form);
}

function keep(form) {
  const edited = fieldsOf(form).filter((field) => field.type !== "hidden" && field.value !== served.get(field));
  // Hidden fields say what the edit started from, which is how the server notices a colleague's.
  const kept = [...edited, ...fieldsOf(form).filter((field) => field.type === "hidden")];
  if (edited.length) drafts[keyOf(form)] = { values: Object.fromEntries(kept.map(({ name, value }) => [name, value])) };
  else delete drafts[keyOf(form)];
  for (const note of form.querySelectorAll("[data-draft-note]")) note.hidden = !edited.length;
  store();
}

function restore(form) {
  for (const field of fieldsOf(form)) served.set(field, field.value);
  if (!hasDraft(form)) return;
  const { values, caret } = drafts[keyOf(form)];
  const isNews = (field) => field.type !== "hidden" && field.name in values && values[field.name] !== field.value;
  if (fieldsOf(form).some(isNews)) for (const field of fieldsOf(form)) field.value = values[field.name] ?? field.value;
  keep(form);
  if (hasDraft(form)) form.closest("details")?.setAttribute("open", "");
  const focused = fieldsOf(form).find((field) => field.name === caret?.name);
  focused?.focus();
  focused?.setSelectionRange?.(caret.at, caret.at);
}

// A draft that was sent is done with, unless this page is the sign-in, a refusal, or the way back from a failure.
const arrived = user && !("refused" in document.body.dataset) && performance.getEntriesByType("navigation")[0]?.type === "navigate";
for (const [key, draft] of Object.entries(drafts)) {
  if (draft.sent && arrived) delete drafts[key];
  draft.sent = false;
}
store();

for (const form of document.querySelectorAll("form[data-keep-draft]")) {
  restore(form);
  form.addEventListener("input", () => ((typedAt = performance.now()), keep(form)));
  form.addEventListener("submit", () => hasDraft(form) && ((drafts[keyOf(form)].sent = true), store()));
}

// A page reloads when its run ends. That waits for a pause in the typing, which then goes on where it was.
document.addEventListener("htmx:beforeOnLoad", (event) => {
  const { xhr, requestConfig } = event.detail;
  if (!xhr.getResponseHeader("HX-Refresh")) return;
  if (requestConfig.verb === "get" && performance.now() - typedAt < TYPING_PAUSE_MS) return event.preventDefault();
  const { form, name, selectionStart } = document.activeElement;
  if (form && hasDraft(form)) (drafts[keyOf(form)].caret = { name, at: selectionStart }), store();
});
