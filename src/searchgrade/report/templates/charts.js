// Draws each .chart from the data in its attribute, once it is near the screen, and again if its width changes.
const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue(`--${name}`).trim();
const KINDS = ["call", "cold", "failed", "reference"];

// The position of a value, on an axis that ends at its outer ticks.
function position(axis) {
  const ticks = axis.ticks.map(([tick]) => tick);
  return {
    field: "value",
    type: "quantitative",
    scale: { type: axis.log ? "log" : "linear", domain: [ticks[0], ticks.at(-1)], nice: false, zero: false },
    axis: { title: axis.title, ...labelled(axis.ticks) },
  };
}

function labelled(ticks) {
  const values = ticks.map(([tick]) => tick);
  const texts = JSON.stringify(ticks.map(([, text]) => text));
  return { values, labelExpr: `${texts}[indexof(${JSON.stringify(values)}, datum.value)]`, labelOverlap: false };
}

function dots(values, size, encoding) {
  const kind = { field: "kind", type: "nominal", legend: null };
  return {
    name: "dots",
    data: { values },
    mark: { type: "point", filled: true, size, opacity: 1, aria: false },
    encoding: {
      ...encoding,
      color: { ...kind, scale: { domain: KINDS, range: KINDS.map(colour) } },
      shape: { ...kind, scale: { domain: KINDS, range: ["circle", "diamond", "triangle-up", "square"] } },
      tooltip: { field: "text" },
    },
  };
}

function limitLines(axis, channel) {
  const mark = { type: "rule", color: colour("good"), strokeDash: [5, 4], strokeWidth: 1.5 };
  return { name: "limits", data: { values: axis.limits }, mark, encoding: { [channel]: position(axis) } };
}

// Long names often differ only at their end, so it is the middle that goes.
function shortened(name, most) {
  const letters = [...name];
  return letters.length <= most ? name : [...letters.slice(0, most - 7), "…", ...letters.slice(-6)].join("");
}

function overview({ rows, axis }, width) {
  const y = {
    field: "row",
    type: "ordinal",
    axis: { title: null, grid: true, labelLimit: width * 0.45, ...labelled(rows.map((one) => [one.row, shortened(one.name, Math.floor(width / 19))])) },
  };
  return { height: 20 * rows.length + 50, layer: [dots(rows, 70, { x: position(axis), y }), limitLines(axis, "x")] };
}

function calls({ points, rounds, axis }) {
  const values = points.map(([value, kind, name], place) => ({ value, kind, place, text: `${name}: ${value} s` }));
  const x = {
    field: "place",
    type: "quantitative",
    scale: { domain: [-1, points.length], nice: false },
    axis: { title: "Calls in order, with the start of each round", ...labelled(rounds) },
  };
  const size = points.length > 30 ? 24 : 70;
  return { height: 240, layer: [dots(values, size, { x, y: position(axis) }), limitLines(axis, "y")] };
}

function draw(element) {
  const data = JSON.parse(element.dataset.chart);
  const [width, ink, line] = [element.clientWidth, colour("ink"), colour("line")];
  const axis = { labelColor: ink, titleColor: ink, labelFontSize: 12, titleFontSize: 12, titleFontWeight: "normal" };
  const spec = {
    ...(data.rows ? overview(data, width) : calls(data)),
    width,
    autosize: { type: "fit", contains: "padding" },
    background: "transparent",
    config: { view: { stroke: null }, axis: { ...axis, gridColor: line, domainColor: line, tickColor: line } },
  };
  element.view?.finalize();
  element.view = new vega.View(vega.parse(vegaLite.compile(spec).spec), { renderer: "svg", container: element });
  return element.view.runAsync().then(() => (element.dataset.drawnAt = width));
}

const near = new Set();
const refresh = () =>
  near.forEach((element) => element.clientWidth && element.dataset.drawnAt != element.clientWidth && draw(element));
const watcher = new IntersectionObserver(
  (entries) => {
    entries.forEach((entry) => (entry.isIntersecting ? near.add(entry.target) : near.delete(entry.target)));
    refresh();
  },
  { rootMargin: "2000px" },
);
const charts = document.querySelectorAll(".chart");
charts.forEach((element) => watcher.observe(element));
addEventListener("resize", refresh);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  charts.forEach((element) => delete element.dataset.drawnAt);
  refresh();
});

function openLinked() {
  const linked = document.getElementById(location.hash.slice(1));
  if (linked) {
    linked.open = true;
    linked.scrollIntoView();
  }
}
addEventListener("hashchange", openLinked);
openLinked();
