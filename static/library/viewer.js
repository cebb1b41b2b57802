// The waveform viewer. The server thins each view to a fixed number of points, so every pan and zoom asks it again.
import { ask } from "../site/connection.js";

const root = document.getElementById("viewer");
const controls = root.querySelector("form");
const [main, overview] = ["waveforms", "overview"].map((id) => document.getElementById(id));
const [search, boxes] = [controls.querySelector("[type=search]"), [...controls.querySelectorAll("[name=channels]")]];
const whole = [Number(root.dataset.start), Number(root.dataset.end)];
const shortest = Math.min(4 / root.dataset.rate, whole[1] - whole[0]);
const drawn = new Map();
const pending = new Map();
let view = root.dataset.firstSpan.split(",").map(Number);
let marks = [];

const plotOf = (figure) => figure.querySelector(".chart-plot");
const tool = () => controls.elements.tool.value;
export const shownChannels = () => boxes.filter((box) => box.checked).map((box) => box.dataset.name);
export const band = ([x0, x1], style) => ({ type: "rect", yref: "paper", x0, x1, y0: 0, y1: 1, ...style });

function draw(figure) {
  if (!drawn.has(figure)) return;
  const { data, layout } = drawn.get(figure);
  const frame = band(view, { line: { color: "#3A9AD9", width: 2 }, fillcolor: "rgba(58,154,217,0.12)" });
  const own = figure === main ? marks : [...marks.map((mark) => ({ ...mark, label: {} })), frame];
  return oscCharts.draw(figure, {
    data,
    layout: {
      ...structuredClone(layout),
      shapes: [...(layout.shapes ?? []), ...own],
      xaxis: { ...layout.xaxis, range: [...(figure === main ? view : whole)] },
      dragmode: figure === main && tool() !== "mark" && tool(),
    },
    config: { displayModeBar: false, doubleClick: false, showTips: false },
  });
}

async function fetchAndDraw(figure) {
  const query = new URLSearchParams(new FormData(controls));
  const span = figure === main ? { start_s: view[0], end_s: view[1] } : { mode: "overview" };
  for (const [name, value] of Object.entries(span)) query.set(name, value);
  pending.get(figure)?.abort();
  pending.set(figure, new AbortController());
  const problem = root.querySelector("[role=alert]");
  try {
    const spec = await (await ask(`${root.dataset.url}?${query}`, { signal: pending.get(figure).signal })).json();
    problem.textContent = spec.message ?? "";
    if (spec.data) drawn.set(figure, spec);
    await draw(figure);
    if (figure === main) root.dataset.view = `${span.start_s},${span.end_s}`;
  } catch (error) {
    if (error.name !== "AbortError") problem.textContent = "The waveforms could not be loaded. Reload the page.";
  }
}

export function show(from, to) {
  const length = Math.min(Math.max(to - from, shortest), whole[1] - whole[0]);
  const start = Math.min(Math.max((from + to - length) / 2, whole[0]), whole[1] - length);
  view = [start, start + length];
  draw(overview);
  return fetchAndDraw(main);
}

export function reveal(from, to) {
  if (to < view[0] || from > view[1]) show(from - (to - from) / 4, to + (to - from) / 4);
}

export function setMarks(shapes) {
  marks = shapes;
  draw(main);
  draw(overview);
}

function move(before, after) {
  const length = view[1] - view[0];
  show(view[0] + before * length, view[1] + after * length);
}

function onDrag(figure, range, enabled, done) {
  figure.addEventListener("pointerdown", (down) => {
    const area = down.target.closest(".chart-plot")?.querySelector(".nsewdrag")?.getBoundingClientRect();
    if (!area || down.button || !enabled()) return;
    down.preventDefault();
    document.activeElement.blur();
    const inside = (x) => Math.min(Math.max(x, area.left), area.right);
    const time = (x) => range()[0] + ((x - area.left) / area.width) * (range()[1] - range()[0]);
    const ends = (event) => [inside(down.clientX), inside(event.clientX)].sort((a, b) => a - b);
    const shade = figure.appendChild(Object.assign(document.createElement("div"), { className: "drag-shade" }));
    const drag = new AbortController();
    const follow = (event) => {
      const [left, right] = ends(event);
      Object.assign(shade.style, { left: `${left - figure.getBoundingClientRect().left}px`, width: `${right - left}px` });
    };
    const finish = (event) => {
      drag.abort();
      shade.remove();
      const [left, right] = ends(event);
      if (event.type === "pointerup") done(time(left), right - left > 3 ? time(right) : null, event);
    };
    addEventListener("pointermove", follow, drag);
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, finish, drag);
  });
}

// `done` gets the dragged span, or a time and null for a click.
export const onMark = (done) => onDrag(main, () => view, () => tool() === "mark", done);

export function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const action = actions[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    const typing = event.target.matches("input:not([type=checkbox], [type=radio]), textarea, select");
    const moving = event.key.startsWith("Arrow") && event.target.matches("[type=radio], .table-responsive");
    if (!action || typing || moving || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}

function filterChannels() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const box of boxes) {
    const text = box.parentElement.textContent.toLowerCase();
    box.parentElement.hidden = !box.checked && !words.every((word) => text.includes(word));
  }
}

function refresh() {
  const full = shownChannels().length >= root.dataset.maxChannels;
  for (const box of boxes) box.disabled = full && !box.checked;
  for (const figure of [main, overview]) oscCharts.lead(() => fetchAndDraw(figure));
}

function showMatching() {
  for (const box of boxes) box.checked = false;
  filterChannels();
  for (const box of boxes.filter((box) => !box.parentElement.hidden).slice(0, 8)) box.checked = true;
  refresh();
}

const moves = {
  ArrowLeft: () => move(-0.3, -0.3),
  ArrowRight: () => move(0.3, 0.3),
  "+": () => move(0.25, -0.25),
  "=": () => move(0.25, -0.25),
  "-": () => move(-0.5, 0.5),
  0: () => show(...whole),
};
onKeys({ ...moves, "/": () => search.focus() });
for (const button of root.querySelectorAll("[data-move]")) button.onclick = moves[button.dataset.move];
search.addEventListener("input", filterChannels);
controls.addEventListener("submit", (event) => (event.preventDefault(), showMatching()));
controls.addEventListener("change", ({ target }) => (target.name === "tool" ? draw(main) : target.name && refresh()));
main.addEventListener("dblclick", moves[0]);
main.addEventListener(
  "chartdrawn",
  () => plotOf(main).on("plotly_relayout", (to) => "xaxis.range[0]" in to && show(to["xaxis.range[0]"], to["xaxis.range[1]"])),
  { once: true },
);
onDrag(overview, () => whole, () => true, (from, to) => {
  const half = (view[1] - view[0]) / 2;
  to === null ? show(from - half, from + half) : show(from, to);
});
refresh();
