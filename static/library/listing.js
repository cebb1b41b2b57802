// The list of recordings: ticking rows reveals what can be done with them, and work under way shows as it ends.
const REFRESH_MS = 1000;
const inUse = (part) => part.querySelector("[name=chosen]:checked, :focus, .menu[open]");

document.addEventListener("change", ({ target }) => {
  const form = target.closest("form[data-selection]");
  if (!form) return;
  const boxes = [...form.querySelectorAll("[name=chosen]")];
  if (target.matches("[data-select-all]")) for (const box of boxes) box.checked = target.checked;
  const count = boxes.filter((box) => box.checked).length;
  form.querySelector("fieldset").hidden = !count;
  form.querySelector("[data-count]").textContent = form.elements.all?.checked ? "All selected" : `${count} selected`;
});

while (document.querySelector("[data-refresh]")) {
  await new Promise((done) => setTimeout(done, REFRESH_MS));
  if (document.hidden) continue;
  const text = await fetch(location).then((response) => response.text(), String);
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const part of document.querySelectorAll("#demo-guide, #label-tools, #listing")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || inUse(part)) continue;
    part.replaceWith(fresh);
    htmx.trigger(fresh, "htmx:afterSettle");
  }
}
