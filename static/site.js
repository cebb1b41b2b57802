// What every page has: menus that close again, and buttons that copy.
const openMenus = () => document.querySelectorAll("details.menu[open]");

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
