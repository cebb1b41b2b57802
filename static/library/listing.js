// The list of recordings: ticking rows reveals what can be done with them, and work under way shows as it ends.
const REFRESH_MS = 1000;
const listing = () => document.getElementById("listing");
const inUse = () => listing().querySelector("[name=chosen]:checked, :focus");

document.addEventListener("change", ({ target }) => {
  const form = target.closest("form[data-selection]");
  if (!form) return;
  const boxes = [...form.querySelectorAll("[name=chosen]")];
  if (target.matches("[data-select-all]")) for (const box of boxes) box.checked = target.checked;
  const count = boxes.filter((box) => box.checked).length;
  form.querySelector("fieldset").hidden = !count;
  form.querySelector("[data-count]").textContent = form.elements.all?.checked ? "All selected" : `${count} selected`;
});

while ("refresh" in listing().dataset) {
  await new Promise((done) => setTimeout(done, REFRESH_MS));
  if (document.hidden || inUse()) continue;
  const text = await fetch(location).then((response) => response.text(), String);
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!page.getElementById("listing") || inUse()) continue;
  for (const id of ["listing", "label-tools"]) document.getElementById(id).replaceWith(page.getElementById(id));
  htmx.trigger(listing(), "htmx:afterSettle");
}
