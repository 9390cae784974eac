// Draws the charts of charts.py with Plotly, each when it first comes into view.
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "star", "hexagon"];
const inView = new Set();
const drawnAs = new Map();
let plotlySource;

// Plotly reads tags in its texts.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const tickFormat = (axis, digits) => (axis.percent ? `.${digits}~p` : `.${digits}~r`);

// A colour of style.css, in the theme that is now shown.
function themed(name) {
  const [light, dark] = getComputedStyle(root).getPropertyValue(`--${name}`).match(/#\w+/g);
  return isDark() ? dark : light;
}

function traceOf(series, chart) {
  const numbered = typeof series.colour === "number";
  const color = numbered ? data.palette[series.colour % data.palette.length] : themed(series.colour);
  const follows = Object.keys(series.y_by_setting).length > 0;
  const y = follows ? (series.y_by_setting[state.setting] ?? []) : series.y;
  const name = asText(follows ? data.settings[state.setting] : series.name);
  const trace = { name, x: series.x, y, showlegend: name !== "" && chart.series.length > 1 };
  if (series.style === "boxes") {
    const [lowerfence, q1, q3, upperfence] = series.spread;
    const box = { type: "box", y: undefined, median: y, lowerfence, q1, q3, upperfence, width: 0.2, hoverinfo: "y" };
    return { ...trace, ...box, line: { color, width: 1.2 } };
  }
  const said = (axis, letter) => (axis.names.length ? "" : `<br>${asText(axis.title)}: %{${letter}:${tickFormat(axis, 3)}}`);
  const [low, high] = series.spread;
  const away = (ends) => ends.map((end, at) => (end === null ? 0 : Math.abs(end - y[at])));
  return {
    ...trace,
    mode: { line: "lines+markers", curve: "lines", dashed: "lines" }[series.style] ?? "markers",
    line: { color, width: series.style === "dashed" ? 1 : 2, dash: series.style === "dashed" ? "dash" : "solid" },
    marker: {
      color,
      size: { dots: low ? 7 : 11, specks: 5 }[series.style] ?? 7,
      symbol: numbered ? SYMBOLS[series.colour % SYMBOLS.length] : "circle",
    },
    error_y: low && { type: "data", array: away(high), arrayminus: away(low), color, thickness: 1, width: 0 },
    text: series.labels.length ? series.labels.map(asText) : name,
    customdata: series.settings,
    hovertemplate: `<b>%{text}</b>${said(chart.x, "x")}${said(chart.y, "y")}<extra></extra>`,
  };
}

function axisOf(axis, room) {
  // Names that do not fit side by side are slanted, and even then need some room each.
  const each = (room - 100) / axis.names.length;
  const tickangle = axis.names.some((name) => 7 * name.length > each) ? -45 : 0;
  const places = [...axis.names.keys()].filter((at) => at % Math.max(1, Math.ceil(18 / each)) === 0);
  return {
    title: { text: asText(axis.title), standoff: 8 },
    type: axis.log ? "log" : "linear",
    tickformat: tickFormat(axis, 4),
    gridcolor: themed("rule"),
    zeroline: false,
    automargin: true,
    fixedrange: true,
    ...(axis.log && { dtick: 1 }),
    ...(places.length && { tickvals: places, ticktext: places.map((at) => asText(axis.names[at])), tickangle, showgrid: false }),
  };
}

// The settings that cost far more than the budget would squeeze those near it into a corner.
function nearBudget(chart) {
  if (chart.budget === null || state.costly) return chart;
  const chosen = chart.series.flatMap((each) => each.x.filter((_, at) => each.settings[at] === state.setting));
  const most = Math.max(0.15, 3 * data.budgets[state.budget], ...chosen);
  const series = chart.series.map((each) => {
    const near = (_, at) => each.x[at] <= most;
    return { ...each, ...Object.fromEntries(["x", "y", "labels", "settings"].map((key) => [key, each[key].filter(near)])) };
  });
  return series.some((each) => each.x.length > 1) ? { ...chart, series } : chart;
}

function marks(chart) {
  const shapes = [], annotations = [];
  if (chart.budget !== null) {
    const budget = data.budgets[state.budget];
    const band = { type: "rect", yref: "paper", x0: 0, x1: budget, y0: 0, y1: 1, layer: "below" };
    shapes.push({ ...band, fillcolor: themed("tint"), line: { width: 0 } });
    annotations.push({ x: budget, y: 0, yref: "paper", xanchor: "right", yanchor: "bottom", text: "budget", showarrow: false });
  }
  const series = chart.marked !== null && chart.series.find((each) => each.settings.includes(state.setting));
  if (series) {
    const at = series.settings.indexOf(state.setting);
    const point = { x: series.x[at], y: series.y[at], text: `<b>${asText(series.labels[at])}</b>` };
    const right = Math.max(...chart.series.flatMap((each) => each.x));
    const side = point.x > 0.6 * right ? { ax: -30, xanchor: "right" } : { ax: 30, xanchor: "left" };
    const look = { ay: -30, arrowhead: 0, arrowwidth: 1, standoff: 8, arrowcolor: themed("ink"), bgcolor: themed("card") };
    const ring = { type: "circle", xsizemode: "pixel", ysizemode: "pixel", x0: -8, x1: 8, y0: -8, y1: 8 };
    if (point.x !== null && point.y !== null) {
      annotations.push({ ...point, ...side, ...look, font: { color: themed("ink") } });
      shapes.push({ ...ring, xanchor: point.x, yanchor: point.y, line: { color: themed("ink"), width: 1.5 } });
    }
  }
  return { shapes, annotations };
}

function draw(element) {
  const choices = data.charts[element.dataset.chart];
  const chart = nearBudget(choices.find((each) => each.metric === state.measure) ?? choices[0]);
  const key = JSON.stringify([state, element.clientWidth, themed("ink")]);
  if (!element.clientWidth || drawnAs.get(element) === key) return;
  // Starting Plotly takes half a second, which would hold up the controls if the page did it first.
  if (!window.Plotly) add(document.head, "script", "", plotlySource);
  const layout = {
    width: element.clientWidth,
    height: element.clientHeight,
    margin: { l: 8, r: 20, pad: 4, t: 24, b: 8 },
    font: { family: getComputedStyle(element).fontFamily, size: 12, color: themed("soft") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    legend: { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top", itemdoubleclick: "toggleothers" },
    hovermode: "closest",
    hoverlabel: { bgcolor: themed("card"), bordercolor: themed("muted"), font: { color: themed("ink"), size: 13 } },
    dragmode: false,
    uirevision: chart.title,
    xaxis: axisOf(chart.x, element.clientWidth),
    yaxis: axisOf(chart.y, Infinity),
    ...marks(chart),
  };
  Plotly.react(element, chart.series.map((series) => traceOf(series, chart)), layout, { displayModeBar: false, showTips: false });
  element.setAttribute("aria-label", `${chart.title}: ${chart.y.title} against ${chart.x.title}`);
  if (!drawnAs.has(element)) {
    element.on("plotly_click", ({ points }) => points[0].customdata >= 0 && choose({ setting: points[0].customdata }));
  }
  drawnAs.set(element, key);
}

function drawCharts() {
  inView.forEach(draw);
}

function watchCharts(source) {
  plotlySource = source;
  const watcher = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) isIntersecting ? inView.add(target) : inView.delete(target);
    drawCharts();
  }, { rootMargin: "200px" });
  all("[data-chart]").forEach((element) => watcher.observe(element));
  addEventListener("resize", drawCharts);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
  // Plotly draws at a fixed width, so the page takes the paper's width and colours before it is printed.
  addEventListener("beforeprint", () => {
    root.classList.add("printing");
    all("[data-chart]").forEach(draw);
  });
  addEventListener("afterprint", () => {
    root.classList.remove("printing");
    drawCharts();
  });
  root.classList.add("drawing");
}
