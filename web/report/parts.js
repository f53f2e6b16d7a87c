// The report's data, and what builds and words the page. Text only ever enters as text nodes.
"use strict";
const report = JSON.parse(document.getElementById("report").textContent);

/** A table's rows as objects; none if the report lacks it. */
function rowsOf(key) {
  const table = report.tables.find((each) => each.key === key);
  return (table?.rows ?? []).map((row) => Object.fromEntries(table.columns.map((name, i) => [name, row[i]])));
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(3)) if (child != null && child !== false) element.append(child);
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const grouped = new Intl.NumberFormat("en").format;
const figure = (value) => (Math.abs(value) >= 999.5 ? grouped(Math.round(value)) : value ? value.toPrecision(3) : "0");
function scaled(value, units, round = figure) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return `${round(value)} ${units[unit]}`;
}
const tidy = (value) => String(Number(value.toPrecision(6)));
const timeTick = (us) => (us ? scaled(us * 1000, ["ns", "µs", "ms", "s"], tidy) : "0");
const show = {
  time: (us) => (us ? scaled(us * 1000, ["ns", "µs", "ms", "s"]) : "0"),
  bytes: (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"], bytes < 1000 ? String : figure),
  share: (part) => `${(100 * part).toFixed(1)}%`,
  count: (count) => (count >= 1e6 ? scaled(count, ["", "k", "M", "G", "T"]) : grouped(count)),
  number: (value) => (Number.isInteger(value) ? grouped(value) : figure(value)),
  flag: (flag) => (flag ? "yes" : "no"),
  list: (items) => items.join(", "),
  text: String,
};

const TITLES = {
  ops: "Operators", op: "Operator", phase_ops: "Operators by phase", phase_modules: "Modules by phase",
  kernels: "Device kernels", changes: "Operator changes", dims: "Free dimensions", dur_us: "Time",
  self_us: "Self time", estimated_run_us: "Estimated a run", flops: "FLOPs", gflop_s: "GFLOP/s", gb_s: "GB/s",
  variant_us: "Variant time", baseline_us: "Baseline time", delta_us: "Change",
  ttft_us: "First token", warmup: "Warm-up",
};
function title(key) {
  const words = TITLES[key] ?? key.replace(/_(us|bytes)$/, "").replace("tok_s", "tok/s").replace("ttft", "first token").replace("speedup", "speed-up").replaceAll("_", " ");
  return words[0].toUpperCase() + words.slice(1);
}

const sum = (rows, key) => rows.reduce((total, row) => total + row[key], 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
function groupBy(rows, key) {
  const groups = new Map();
  for (const row of rows) (groups.get(row[key]) ?? groups.set(row[key], []).get(row[key])).push(row);
  return groups;
}

// An operator has one colour in every chart.
const largestOps = [...groupBy(rowsOf("work_chart"), "op")]
  .map(([op, rows]) => ({ op, us: sum(rows, "us") }))
  .sort((a, b) => b.us - a.us)
  .slice(0, 7)
  .map((each) => each.op);
const colour = (index) => (index >= 0 && index < 7 ? `var(--c${index})` : "var(--rest)");
const opColour = (op) => colour(largestOps.indexOf(op));
const legend = (pairs) =>
  html("div", { class: "legend" }, pairs.map(([name, background]) => html("span", {}, html("i", { style: { background } }), name)));
function opLegend(rows) {
  const ops = new Set(rows.map((row) => row.op));
  const named = largestOps.filter((op) => ops.has(op));
  return legend([...named.map((op) => [op, opColour(op)]), ...(ops.size > named.length ? [["other", colour(-1)]] : [])]);
}

const section = (name, ...children) =>
  html("section", { id: name.toLowerCase().replaceAll(" ", "-"), "data-name": name }, html("div", { class: "bar" }, html("h2", {}, name)), children);

/** A section whose `draw(rows, width, tell)` is called for each width, and for each phase of the rows. */
function chart(name, about, rows, draw, { byPhase = false, controls = [] } = {}) {
  const phases = byPhase ? groupBy(rows, "phase") : new Map([[null, rows]]);
  const area = html("div");
  const readout = html("p", { class: "readout", "aria-live": "polite" });
  const whole = section(name, html("p", { class: "soft" }, about), area, readout);
  let shown = [...phases.values()][0];
  let width = 0;
  whole.redraw = () => {
    const focused = area.contains(document.activeElement);
    area.replaceChildren(...draw(shown, width, (text) => (readout.textContent = text)));
    if (focused) area.querySelector("button, [tabindex]")?.focus({ preventScroll: true });
  };
  const onchange = (event) => {
    shown = [...phases.values()][event.target.selectedIndex];
    whole.redraw();
  };
  if (phases.size > 1)
    whole.firstChild.append(html("select", { "aria-label": "Phase", onchange }, [...phases.keys()].map((phase) => html("option", {}, phase))));
  whole.firstChild.append(...controls);
  whole.fit = () => {
    if (width === area.clientWidth) return;
    width = area.clientWidth;
    whole.redraw();
  };
  return whole;
}

/** Maps values to pixels, and gives about `count` round values between the ends. */
function scale(low, high, from, to, logarithmic = false) {
  const f = logarithmic ? Math.log10 : (value) => value;
  if (!(high > low)) high = low + 1;
  const at = (value) => from + ((f(value) - f(low)) / (f(high) - f(low))) * (to - from);
  at.ticks = (count) => {
    const ticks = [];
    if (logarithmic && high / low > 4) {
      for (let power = Math.floor(f(low)); power <= f(high); power++)
        for (const digit of high / low > 10 ** (count / 3) ? [1] : [1, 2, 5]) ticks.push(digit * 10 ** power);
    } else {
      const power = 10 ** Math.floor(Math.log10((high - low) / count));
      const step = power * [1, 2, 5, 10].find((digit) => (high - low) / (digit * power) <= count);
      for (let i = Math.ceil(low / step); i * step <= high && ticks.length < 50; i++) ticks.push(i * step);
    }
    return ticks.filter((tick) => tick >= low && tick <= high);
  };
  return Object.assign(at, { from, to });
}

const xAxis = (x, top, bottom, word, whole = false) =>
  x.ticks(Math.max(2, (x.to - x.from) / 90)).filter((tick) => !whole || Number.isInteger(tick)).map((tick) => [
    svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom }),
    svg("text", { x: x(tick), y: bottom + 16, "text-anchor": "middle" }, word(tick)),
  ]);
const yAxis = (y, left, right, word) =>
  y.ticks(5).map((tick) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
    svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, word(tick)),
  ]);
const clip = (text, pixels) => (text.length * 6.6 <= pixels ? text : `${text.slice(0, Math.max(0, pixels / 6.6 - 1))}…`);
