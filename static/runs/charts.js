// Draws every <figure class="chart"> in the page's colours, and gives figures and tables their download buttons.
window.oscCharts ??= (() => {
  const LIVE_EVERY_MS = 2000;
  const CONFIG = {
    showSendToCloud: false,
    displaylogo: false,
    modeBarButtonsToRemove: ["toImage", "lasso2d", "select2d", "autoScale2d"],
  };
  const plotlyUrl = document.currentScript.dataset.plotly;
  const latestRequest = new WeakMap();
  const prepared = new WeakSet();
  let plotlyLoaded;
  let lastTurn = Promise.resolve();
  let leader;

  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const plotOf = (figure) => figure.querySelector(".chart-plot");
  const captionOf = (figure) => figure.querySelector(".chart-caption").textContent;
  const withQuery = (url, query) => url + (url.includes("?") ? "&" : "?") + query;
  const plain = (text) =>
    String(text).replaceAll("<br>", "\n").replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");

  function plotly() {
    plotlyLoaded ??= window.Plotly
      ? Promise.resolve()
      : new Promise((onload, onerror) => document.head.append(element("script", { src: plotlyUrl, onload, onerror })));
    return plotlyLoaded;
  }

  function template() {
    const dark = document.documentElement.dataset.bsTheme === "dark";
    const [paper, ink, grid, line, accent] = dark
      ? ["#212529", "#dee2e6", "#363c42", "#6c757d", "#14679c"]
      : ["#ffffff", "#212529", "#e9ecef", "#adb5bd", "#0b5c8a"];
    const axis = { gridcolor: grid, zerolinecolor: grid, linecolor: line, automargin: true, title: { standoff: 8 } };
    const ring = { gridcolor: grid, linecolor: line };
    return {
      layout: {
        paper_bgcolor: paper,
        plot_bgcolor: paper,
        font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: ink },
        margin: { l: 56, r: 16, t: 30, b: 44 },
        colorscale: { sequential: [[0, grid], [1, accent]] },
        xaxis: axis,
        yaxis: axis,
        polar: { bgcolor: paper, radialaxis: ring, angularaxis: ring },
        legend: { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top", bgcolor: "rgba(0,0,0,0)" },
        modebar: { bgcolor: paper, color: line, activecolor: ink },
        annotationdefaults: { arrowcolor: ink },
        hoverlabel: { namelength: -1 },
      },
    };
  }

  async function draw(figure, { data, layout, config }) {
    await plotly();
    const plot = plotOf(figure);
    const isNew = !plot.data;
    figure.querySelector(".chart-message")?.remove();
    plot.hidden = false;
    // A live figure keeps the reader's zoom as it grows.
    const kept = "live" in figure.dataset ? { uirevision: 1 } : {};
    await Plotly.react(plot, data, { ...kept, ...layout, template: template() }, { ...CONFIG, ...config });
    if (isNew) {
      plot.on("plotly_click", ({ points }) => follow(figure, points[0]));
      if (figure.dataset.opens) figure.append(chooser(figure));
      new ResizeObserver(() => plot.offsetWidth && Plotly.Plots.resize(plot)).observe(figure);
      const image = (format) => () =>
        Plotly.downloadImage(plot, { format, filename: fileName(captionOf(figure)), scale: format === "png" ? 2 : 1 });
      const actions = { PNG: image("png"), SVG: image("svg"), CSV: () => saveCsv(captionOf(figure), points(plot)) };
      figure.querySelector("figcaption").append(buttons(captionOf(figure), actions));
    }
    if (isNew && layout.meta?.links) figure.append(linkList(layout.meta.links));
    figure.dispatchEvent(new CustomEvent("chartdrawn", { bubbles: true, detail: { plot } }));
  }

  function linkList(links) {
    const list = element("ul", { className: "chart-links" });
    for (const { text, url } of links) {
      list.appendChild(element("li")).append(url ? element("a", { href: url, textContent: plain(text) }) : plain(text));
    }
    return list;
  }

  // Figures below the screen are drawn one to a frame, so that those in view are painted first.
  function laterTurn() {
    return (lastTurn = lastTurn.then(painted));
  }

  // A page's first figure has the server and the browser to itself, and the others follow once it is drawn.
  function lead(drawing) {
    if (leader) return leader.then(drawing);
    plotly();
    const drawn = drawing();
    leader = Promise.allSettled([drawn]).then(() => document.hidden || painted());
    return drawn;
  }

  async function load(figure, url) {
    const request = Symbol();
    latestRequest.set(figure, request);
    const fetched = oscAsk(url, { expected: [400] }).then((response) => response.json());
    const [spec] = await Promise.all([fetched.catch(() => ({})), plotly()]);
    if (figure.getBoundingClientRect().top > innerHeight) await laterTurn();
    if (latestRequest.get(figure) !== request) return;
    if (spec.data) return draw(figure, spec);
    // A live figure outlasts a lost connection, which the page reports.
    if ("live" in figure.dataset && plotOf(figure).data) return;
    const textContent = spec.message ?? "This figure could not be loaded.";
    plotOf(figure).hidden = true;
    figure.querySelector(".chart-message")?.remove();
    figure.append(element("p", { className: "chart-message", textContent }));
  }

  function placeOf({ xaxis, yaxis, x, y }) {
    const along = (axis, value) => `${axis?.title?.text ?? ""} ${typeof value === "number" ? +value.toPrecision(3) : value}`;
    return plain(`${along(yaxis, y)} · ${along(xaxis, x)}`);
  }

  // What a click on a cell or a dot does, for the keyboard.
  function chooser(figure) {
    const { _fullData, layout } = plotOf(figure);
    const choices = _fullData.flatMap(({ customdata = [], x, y, z }) =>
      z
        ? customdata.flatMap((line, j) => line.map((query, i) => ({ customdata: query, x: x[i], y: y[j] })))
        : customdata.map((query, n) => ({ customdata: query, x: x[n], y: y[n] })),
    );
    const menu = element("select", { className: "form-select form-select-sm chart-chooser" });
    menu.ariaLabel = `Open a part of ${captionOf(figure)}`;
    menu.append(new Option("Open…"));
    for (const choice of choices) {
      Object.assign(choice, { xaxis: layout.xaxis, yaxis: layout.yaxis });
      menu.append(new Option(placeOf(choice)));
    }
    menu.onchange = () => menu.selectedIndex && follow(figure, choices[menu.selectedIndex - 1]);
    return menu;
  }

  async function follow(figure, point) {
    const { opens, goes } = figure.dataset;
    const query = [point.customdata].flat().at(-1);
    if (typeof query !== "string") return;
    if (goes) location.assign(withQuery(goes, plain(query)));
    if (!opens) return;
    const anchor = figure.closest(".chart-grid") ?? figure;
    if (anchor.nextElementSibling?.matches(".chart-opened")) anchor.nextElementSibling.remove();
    const opened = element("figure", { className: "chart chart-opened" });
    const textContent = `${captionOf(figure)} · ${placeOf(point)}`;
    opened.append(element("figcaption"), element("div", { className: "chart-plot" }));
    opened.firstChild.append(element("span", { className: "chart-caption", textContent }));
    anchor.after(opened);
    await load(opened, withQuery(opens, plain(query)));
    opened.scrollIntoView({ block: "nearest" });
  }

  // One row for each point drawn. Plotly's own copy of the data is read, since it has decoded the binary arrays.
  function points(plot) {
    const rows = [["series", "x name", "x", "y name", "y", "z", "text"]];
    for (const trace of plot._fullData) {
      const axisName = (id = "") => {
        const titled = (axis) => axis?.title?.text?.replaceAll("<br>", " ");
        return titled(plot.layout[`${id[0]}axis${id.slice(1)}`]) ?? titled(plot.layout[`${id[0]}axis`]) ?? "";
      };
      const [xs, ys] = [trace.x ?? trace.theta, trace.y ?? trace.r];
      const x = (n) => (xs ? xs[n] : (trace.x0 ?? 0) + n * (trace.dx ?? 1));
      const y = (n) => (ys ? ys[n] : (trace.y0 ?? 0) + n * (trace.dy ?? 1));
      const at = (values, n) => (typeof values === "object" ? values?.[n] : undefined);
      const add = (x, y, z, text) => rows.push([trace.name, axisName(trace.xaxis), x, axisName(trace.yaxis), y, z, text]);
      if (trace.z) trace.z.forEach((line, j) => line.forEach((z, i) => add(x(i), y(j), z, at(at(trace.text, j), i))));
      else (xs ?? ys ?? []).forEach((_, n) => add(x(n), y(n), at(trace.marker?.color, n), at(trace.text, n)));
    }
    return rows.map((row) => row.map((value) => (typeof value === "string" ? plain(value) : value)));
  }

  const fileName = (caption) => caption.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-") ?? "oscweb";

  function saveCsv(caption, rows) {
    const cell = (value) => {
      const text = String(value ?? "");
      // A leading apostrophe keeps a spreadsheet from running text as a formula.
      const inert = /^[=+\-@\t\r]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text;
      return /[",\n\r]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
    };
    const text = rows.map((row) => row.map(cell).join(",") + "\r\n").join("");
    const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
    element("a", { href, download: `${fileName(caption)}.csv` }).click();
    URL.revokeObjectURL(href);
  }

  function buttons(caption, actions) {
    const group = element("span", { className: "downloads" });
    for (const [textContent, onclick] of Object.entries(actions)) {
      const ariaLabel = `Download ${caption} as ${textContent}`;
      group.append(element("button", { type: "button", textContent, onclick, ariaLabel }));
    }
    return group;
  }

  function prepareTable(table) {
    const value = (cell) => cell.dataset.value ?? cell.textContent.trim().replace(/\s+/g, " ");
    const save = () => saveCsv(table.dataset.csv, [...table.rows].map((row) => [...row.cells].map(value)));
    const group = buttons(table.dataset.csv, { CSV: save });
    const caption = table.closest(".data-table")?.querySelector("figcaption");
    if (caption) caption.append(group);
    else (table.closest(".table-responsive") ?? table).before(group);
  }

  async function prepareFigure(figure) {
    const embedded = figure.querySelector("script[type='application/json']");
    if (embedded) return draw(figure, JSON.parse(embedded.textContent));
    if (!figure.dataset.url) return;
    await lead(() => load(figure, figure.dataset.url));
    while (figure.isConnected && "live" in figure.dataset) {
      await new Promise((done) => setTimeout(done, LIVE_EVERY_MS));
      if (figure.isConnected && (!document.hidden || !plotOf(figure).data)) await load(figure, figure.dataset.url);
    }
  }

  function scan() {
    for (const found of document.querySelectorAll("figure.chart, table[data-csv]")) {
      // A figure in a closed fold waits until it is opened.
      if (prepared.has(found) || found.closest("details:not([open])")) continue;
      prepared.add(found);
      (found.matches("table") ? prepareTable : prepareFigure)(found);
    }
  }

  document.addEventListener("themechange", () => {
    for (const plot of document.querySelectorAll(".chart-plot.js-plotly-plot")) {
      Plotly.relayout(plot, { template: template() });
    }
  });
  document.addEventListener("toggle", scan, true);
  document.addEventListener("htmx:afterSettle", scan);
  document.addEventListener("DOMContentLoaded", scan);
  if (document.readyState === "complete") scan();
  return { draw, lead, load, plain, plotly };
})();
