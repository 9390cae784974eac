// The controls. They swap texts that Python wrote; see parts.py.
const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const MOST_FOUND = 10;
let data, state;

async function unpack(id) {
  const letters = atob(byId(id).textContent);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function fill(element, entry) {
  const [text, detail, tone, bar] = typeof entry === "string" ? [entry] : entry;
  element.replaceChildren();
  if (text) add(element, "span", tone ?? "", text);
  if (detail) add(element, "small", "", ` ${detail}`);
  if (bar) add(element, "i", `bar ${tone}`).style.cssText = `--low:${bar[0]};--at:${bar[1]};--high:${bar[2]}`;
}

function show() {
  for (const element of all("[data-live]")) {
    const [entries, follows] = data.live[element.dataset.live];
    fill(element, entries[state[follows]]);
  }
  // On a phone each figure carries its column's heading, which may have changed.
  for (const table of all("table.wide:not(#settings)")) {
    const labels = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const cell of all("td", table)) cell.dataset.label = labels[cell.cellIndex];
  }
  for (const element of all("[data-goal]")) element.hidden = +element.dataset.goal !== state.goal;
  const held = !data.providers || state.setting in data.providers.shares;
  for (const element of all("[data-providers]")) element.hidden = held !== (element.dataset.providers === "held");
  for (const row of all("#settings tbody tr")) row.classList.toggle("chosen", +row.dataset.setting === state.setting);
  if (byId("setting")) byId("setting").value = state.setting;
  byId("budget")?.setAttribute("aria-valuetext", byId("budget-text").textContent);
  if (data.providers) findProviders();
  drawCharts();
}

function choose(changes) {
  Object.assign(state, changes);
  show();
}

function followGoal(changes) {
  Object.assign(state, changes);
  const goal = data.goals[state.goal];
  if ("goal" in changes && byId("measure")) byId("measure").value = state.measure = goal.metric;
  choose({ setting: goal.settings[state.budget] });
}

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function findProviders() {
  const providers = data.providers;
  const wanted = plain(byId("search").value.trim());
  let found = [...providers.names.keys()];
  if (wanted) {
    providers.plain ??= providers.names.map(plain);
    const exact = (at) => providers.plain[at] === wanted;
    found = found.filter((at) => providers.plain[at].includes(wanted)).sort((a, b) => exact(b) - exact(a));
  }
  const labels = all("#found th[scope=col]").map((cell) => cell.textContent);
  const columns = [providers.shares[0], ...(byId("setting") ? [providers.shares[state.setting]] : []), ...providers.sizes];
  const body = document.querySelector("#found tbody");
  body.replaceChildren();
  for (const at of found.slice(0, MOST_FOUND)) {
    const row = add(body, "tr");
    add(row, "th", "", providers.names[at]).scope = "row";
    const texts = [(at + 1).toLocaleString("en"), ...columns.map((column) => providers.texts[column?.[at]] ?? "–")];
    texts.forEach((text, column) => (add(row, "td", "", text).dataset.label = labels[column + 1]));
  }
  const matches = `${found.length.toLocaleString("en")} found`;
  byId("search-count").textContent = wanted ? matches + (found.length > MOST_FOUND ? `; the first ${MOST_FOUND} are shown` : "") : "";
}

function sortSettings(heading) {
  const rising = heading.getAttribute("aria-sort") !== "ascending";
  for (const other of all("th", heading.parentElement)) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const column = heading.cellIndex;
  const value = (row) => (column ? parseFloat(row.cells[column].textContent.replaceAll(",", "")) : +row.dataset.setting);
  const rows = all("#settings tbody tr").map((row) => [value(row), row]);
  rows.sort(([a], [b]) => isNaN(a) - isNaN(b) || (rising ? a - b : b - a));
  document.querySelector("#settings tbody").append(...rows.map(([, row]) => row));
}

function isDark() {
  const scheme = getComputedStyle(root).colorScheme;
  return scheme === "dark" || (scheme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
}

function switchTheme() {
  root.dataset.theme = isDark() ? "light" : "dark";
  drawCharts();
}

function connect() {
  const on = (selector, event, action) => all(selector).forEach((each) => each.addEventListener(event, () => action(each)));
  on("#budget", "input", (slider) => followGoal({ budget: +slider.value }));
  on("[name=goal]", "click", (radio) => followGoal({ goal: +radio.value }));
  on("#setting", "change", (menu) => choose({ setting: +menu.value }));
  on("#measure", "change", (menu) => choose({ measure: menu.value }));
  on("#costly", "change", (box) => choose({ costly: box.checked }));
  on("#search", "input", findProviders);
  on("#settings thead button", "click", (button) => sortSettings(button.parentElement));
  on("#settings tbody button", "click", (button) => choose({ setting: +button.closest("tr").dataset.setting }));
  on("#filter", "input", (box) => {
    for (const row of all("#settings tbody tr")) row.hidden = !plain(row.cells[0].textContent).includes(plain(box.value.trim()));
  });
  on("#theme", "click", switchTheme);
  on("details", "toggle", () => drawCharts());
  // In a frame, as in MLflow, a link to an anchor would reload the page.
  for (const link of all("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const section = byId(link.getAttribute("href").slice(1));
      section.querySelector(":scope > details:first-child")?.setAttribute("open", "");
      section.scrollIntoView();
      section.focus({ preventScroll: true });
    });
  }
  // MLflow shows a copy of the page, with no files beside it.
  if (location.protocol === "blob:") {
    for (const line of all(".own-report")) line.textContent = "Its own report is in the child run of this name.";
  }
}

async function start() {
  data = JSON.parse(await unpack("data"));
  state = data.start;
  connect();
  show();
  root.classList.add("ready");
  watchCharts(await unpack("plotly"));
}

root.classList.add("scripted");
addEventListener("DOMContentLoaded", start);
