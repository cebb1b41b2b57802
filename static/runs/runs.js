// The small conveniences of the run pages; each page works without them.
document.addEventListener("change", ({ target }) => {
  if (target.id !== "tick-all") return;
  for (const box of target.form.querySelectorAll("[name=run]")) box.checked = target.checked;
});

// Empty fields show the value that the chosen preset gives them.
const presetMenu = document.querySelector(".launch [name=preset]");
if (presetMenu) {
  const presets = JSON.parse(document.getElementById("presets").textContent);
  const show = () => {
    for (const [name, value] of Object.entries(presets[presetMenu.value] ?? {})) {
      const field = presetMenu.form.elements[name];
      const worded = value && [...(field?.options ?? [])].find((option) => option.value === value)?.text;
      const text = `${worded || value || "Not set"} (preset)`;
      if (field?.options) field.options[0].text = text;
      else if (field) field.placeholder = text;
    }
  };
  presetMenu.addEventListener("change", show);
  show();
}

// The page reloads when its run ends, which must not cost a half-written comment.
for (const box of document.querySelectorAll("[data-keep-draft]")) {
  const key = `draft:${location.pathname}`;
  box.value = sessionStorage.getItem(key) ?? "";
  box.addEventListener("input", () => sessionStorage.setItem(key, box.value));
  box.form.addEventListener("submit", () => sessionStorage.removeItem(key));
}
