// A form with `data-keep-ticks="NAME"` keeps its ticked rows while its list is paged, sorted or filtered.
const key = `ticks ${location.pathname}`;
const [{ type: arrival } = {}] = performance.getEntriesByType("navigation");
const cameFromHere = arrival !== "navigate" || new URL(document.referrer || "about:blank").pathname === location.pathname;
const ticks = new Set(cameFromHere ? JSON.parse(sessionStorage.getItem(key)) : []);
const listed = () => document.querySelector("form[data-keep-ticks]");
// A form's field called "dataset" hides the form's own property of that name.
const nameIn = (form) => form.getAttribute("data-keep-ticks");
const boxesOf = (form) => [...form.querySelectorAll(`[type=checkbox][name=${nameIn(form)}]`)];

function show() {
  const form = listed();
  sessionStorage.setItem(key, JSON.stringify([...ticks]));
  // A viewer's list has nothing to tick.
  if (!form?.querySelector("[data-count]")) return;
  const [name, elsewhere] = [nameIn(form), new Set(ticks)];
  for (const box of boxesOf(form)) box.checked = elsewhere.delete(box.value);
  for (const stale of form.querySelectorAll(`[type=hidden][name=${name}]`)) stale.remove();
  for (const value of elsewhere) form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  for (const part of form.querySelectorAll("[data-when-ticked]")) part.hidden = !ticks.size;
  const count = `${ticks.size} ticked${elsewhere.size ? `, ${elsewhere.size} of them not on this page` : ""}`;
  form.querySelector("[data-count]").textContent = form.elements.all?.checked ? "All that match" : count;
}

document.addEventListener("change", ({ target }) => {
  if (!target.form || target.form !== listed()) return;
  for (const box of boxesOf(target.form)) {
    if (target.matches("[data-tick-all]")) box.checked = target.checked;
    ticks[box.checked ? "add" : "delete"](box.value);
  }
  show();
});
document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-untick]")) return;
  target.form.reset();
  ticks.clear();
  show();
});
document.addEventListener("submit", ({ target }) => {
  if (target === listed() && target.method === "post") sessionStorage.removeItem(key);
});
document.addEventListener("htmx:afterSettle", show);
show();
