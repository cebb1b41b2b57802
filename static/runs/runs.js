// The small conveniences of the run pages; each page works without them.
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
