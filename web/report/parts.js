// The report's data, and what builds and words the page. Text only ever enters as text nodes.
"use strict";
const report = JSON.parse(document.getElementById("report").textContent);

const tableOf = (key) => report.tables.find((each) => each.key === key);

/** A table's rows as objects; none if the report lacks it. */
function rowsOf(key) {
  const table = tableOf(key);
  return table ? (table.objects ??= table.rows.map((row) => Object.fromEntries(table.columns.map((name, i) => [name, row[i]])))) : [];
}

/** The items of a list, and how many it had. One that was cut ends with the number that it lacks. */
function itemsOf(list) {
  const lacking = typeof list.at(-1) === "number" && typeof list[0] === "string" ? list.at(-1) : 0;
  const items = lacking ? list.slice(0, -1) : list;
  return { items, lacking, total: items.length + lacking };
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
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
  list: (list) => {
    const { items, lacking } = itemsOf(list);
    return items.join(", ") + (lacking ? ` and ${grouped(lacking)} more` : "");
  },
  text: String,
};
const many = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const sentences = (...parts) => parts.filter(Boolean).join(" ");

const TITLES = {
  ops: "Operators", op: "Operator", phase_ops: "Operators by phase", phase_modules: "Modules by phase",
  kernels: "Device kernels", changes: "Operator changes", dims: "Free dimensions", dur_us: "Time",
  self_us: "Self time", estimated_run_us: "Estimated a run", flops: "FLOPs", gflop_s: "GFLOP/s", gb_s: "GB/s",
  variant_us: "Variant time", baseline_us: "Baseline time", delta_us: "Change",
  ttft_us: "First token", warmup: "Warm-up", phase_nodes: "Nodes in one run", nodes: "Nodes",
  remaining: "Remaining time", mix_dims: "Dimensions of the requests", items_per_s: "Items a second",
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

const section = (name, ...children) =>
  html("section", { id: name.toLowerCase().replaceAll(" ", "-"), "data-name": name }, html("div", { class: "bar" }, html("h2", {}, name)), children);

/** A menu of the `names`, if there are several. */
const menu = (label, names, choose) =>
  names.length > 1 && html("select", { "aria-label": label, onchange: (event) => choose(event.target.selectedIndex) }, names.map((name) => html("option", {}, name ?? "other")));

// A page in a frame, as in a notebook, shares its history with its host, and so leaves that alone.
const trail = [];
/** Moves the view and the keyboard to `target`, such that Back returns to `from`. */
function jump(from, target) {
  if (window === window.top) {
    const step = (history.state?.step ?? 0) + 1;
    trail[step - 1] = from;
    history.pushState({ step }, "", `#${target.id}`);
  }
  scrollTo(0, scrollY + target.getBoundingClientRect().top - 8);
  fill(target, { tabindex: -1 }, []).focus({ preventScroll: true });
}
addEventListener("popstate", (event) => trail[event.state?.step ?? 0]?.focus({ preventScroll: true }));
