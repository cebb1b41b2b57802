// Swagger UI has a dark theme of its own, under another name.
const followTheme = () => {
  const root = document.documentElement;
  root.classList.toggle("dark-mode", root.dataset.bsTheme === "dark");
};
document.addEventListener("themechange", followTheme);
followTheme();
