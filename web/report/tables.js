// The tables: those of the text screen, and the full ones, which can be searched and sorted.

const FIRST_ROWS = 20, PAGE_ROWS = 100;
const isNumber = (kind) => !["text", "list", "flag"].includes(kind);
// A row's name wraps on a narrow screen, and best between its parts.
const breakable = (name) => html("div", {}, name.split(/(?<=[/._])/).map((part) => [part, html("wbr")]));
const cell = (text, kind, index) => html("td", { class: isNumber(kind) ? "number" : text.length > 48 && "long" }, index ? text : breakable(text));

/** Moves the time next to the row's name, so that a narrow screen shows both. */
function timeSecond(columns) {
  const time = columns.findIndex((column) => column.kind === "time");
  return time > 1 ? [columns[0], columns[time], ...columns.filter((_, i) => i && i !== time)] : columns;
}
const columnsOf = (table) => table.columns.map((name, index) => ({ name, index, kind: table.kinds[index] }));
const scrolling = (name, headings, body) =>
  html("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": name }, html("table", {}, html("thead", {}, html("tr", {}, headings)), body));

/** Its cells are text already. */
function screenTable(table) {
  const columns = matchMedia("(width <= 560px)").matches ? timeSecond(columnsOf(table)) : columnsOf(table), shown = table.rows.slice(0, PAGE_ROWS);
  const words = (row, { index, kind }) => (kind === "time" ? row[index].replace(" us", " µs") : row[index]);
  return html("div", { class: "screen" },
    scrolling(columns[0].name, columns.map(({ name, kind }) => html("th", { scope: "col", class: isNumber(kind) && "number" }, name)),
      html("tbody", {}, shown.map((row) => html("tr", {}, columns.map((column, i) => cell(words(row, column), column.kind, i)))))),
    table.total > shown.length && html("p", { class: "soft" }, `The first ${shown.length} of ${grouped(table.total)} rows.`));
}

/** The result's `narrow(keeps, words)` opens the table on the rows that `keeps` accepts, and says that they are `words`. */
function dataTable(table, { name = title(table.key), about = null, titles = {} } = {}) {
  // A table that lists the same things for each phase or variant shows one of those at a time.
  const byFirst = groupBy(table.rows, 0);
  const isGrouped = table.key === "phase_nodes" || (["phase", "variant"].includes(table.columns[0]) && byFirst.size < table.rows.length);
  const groups = isGrouped ? byFirst : new Map([[null, table.rows]]);
  const holdsSomething = ({ index }) => table.rows.some((row) => row[index] !== null && row[index].length !== 0);
  const columns = timeSecond(columnsOf(table).slice(isGrouped ? 1 : 0).filter(holdsSomething));
  const words = (row, { index, kind }) => (row[index] === null ? "" : show[kind](row[index]));
  let group = [...groups.values()][0], order = null, only = null, first = 0, size = FIRST_ROWS;

  const body = html("tbody"), count = html("span", { class: "soft", "aria-live": "polite" });
  const search = html("input", { type: "search", placeholder: "Search", "aria-label": `Search ${name}`, oninput: () => draw(0) });
  const button = (label, onclick) => html("button", { class: "more", onclick }, label);
  const turn = (pages) => (draw(first + pages * size), body.getBoundingClientRect().top < 0 && scrollBy(0, whole.getBoundingClientRect().top));
  const more = button("Show more", () => ((size = PAGE_ROWS), draw(0), (next.hidden ? body.closest(".scroll") : next).focus({ preventScroll: true })));
  const previous = button("Previous", () => turn(-1)), next = button("Next", () => turn(1));
  const everything = html("button", { onclick: () => ((only = null), draw(0), search.focus()) }, "Show all rows");
  const chooser = menu(title(table.columns[0]), [...groups.keys()], (index) => ((group = [...groups.values()][index]), (only = null), draw(0)));

  function draw(from) {
    const wanted = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (row) => wanted.every((word) => (row.text ??= columns.map((column) => words(row, column)).join("\n").toLowerCase()).includes(word));
    const found = group.filter((row) => (!only || only.keeps(row)) && matches(row));
    if (order) found.sort(order);
    first = from;
    const shown = found.slice(first, first + size);
    body.replaceChildren(...shown.map((row) => html("tr", {}, columns.map((column, i) => cell(words(row, column), column.kind, i)))));
    const range = first ? `${grouped(first + 1)} to ${grouped(first + shown.length)}` : grouped(shown.length);
    const cut = table.total > table.rows.length && `The page has room for ${grouped(table.rows.length)} of ${grouped(table.total)} rows; the JSON format has all.`;
    count.textContent = sentences(`${range} of ${many(found.length, "row")}${only ? ` ${only.words}` : ""}.`, cut);
    more.hidden = size === PAGE_ROWS || found.length <= size;
    previous.hidden = next.hidden = size < PAGE_ROWS || found.length <= size;
    [previous.disabled, next.disabled, everything.hidden] = [!first, first + size >= found.length, !only];
  }
  function sort(heading, { index: i, kind }) {
    const was = heading.getAttribute("aria-sort");
    const sign = (was ? was === "ascending" : isNumber(kind)) ? -1 : 1;
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compare = isNumber(kind) ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    order = (a, b) => (a[i] === null) - (b[i] === null) || sign * compare(a[i], b[i]);
    draw(0);
  }
  const headings = columns.map((column) => html("th", { scope: "col", class: isNumber(column.kind) && "number" },
    html("button", { title: column.name, onclick: (event) => sort(event.target.parentNode, column) }, titles[column.name] ?? title(column.name))));
  const whole = html("details", { id: `table-${table.key}` },
    html("summary", { onclick: () => count.textContent || draw(0) }, name, html("span", { class: "soft" }, ` ${grouped(table.total)}`)),
    about && html("p", { class: "soft" }, about),
    html("div", { class: "bar" }, count, everything, chooser, table.rows.length > 5 && search),
    scrolling(name, headings, body), html("div", { class: "buttons" }, more, previous, next));
  // Searching the page opens it without a click.
  whole.addEventListener("toggle", () => count.textContent || draw(0));
  whole.narrow = (keeps, words) => {
    const index = [...groups.values()].findIndex((rows) => rows.some(keeps));
    if (chooser) chooser.selectedIndex = index;
    [group, only, search.value, whole.open] = [[...groups.values()][index], { keeps, words }, "", true];
    draw(0);
  };
  return whole;
}

/** The table that findings lead to. Each row knows the findings that name it, by their numbers. */
function nodeTable() {
  const table = tableOf("phase_nodes"), findings = rowsOf("findings");
  if (!table?.rows.length) return null;
  const last = table.columns.indexOf("findings");
  for (const row of table.rows) [row.findings, row[last]] = [row[last], [...new Set(row[last].map((index) => findings[index]?.rule ?? "another"))]];
  const phases = rowsOf("phase_chart"), rank = (row) => phases.findIndex((each) => each.phase === row[0]);
  table.rows.sort((a, b) => rank(a) - rank(b));
  const onDevice = mainTime(rowsOf("work_chart")) === "device_us";
  const onlyLaunches = phases.some((phase) => phase.only_launches);
  const about = sentences(
    onDevice ? "Mean times, as profiled. Shares are of the device's time."
      : onlyLaunches ? "Mean times of launching and waiting, as profiled. The device's time is not known."
      : phases.every((phase) => phase.estimated) ? "Mean times, less the profiler's estimated cost." : "Mean times, as profiled.",
    "Shapes are those of the run in the timeline.");
  return dataTable(table, { about, titles: { device_us: "Device time", host_us: onDevice || onlyLaunches ? "Host time" : "Time" } });
}
const nodes = nodeTable();

function tables() {
  const shownElsewhere = ["findings", ...(report.lines.length ? ["rules"] : [])];
  const runs = rowsOf("trace")[0]?.selected_runs;
  const totals = runs > 1 && `Calls, self times, FLOPs and bytes are totals over ${many(runs, "profiled run")}.`;
  const lists = report.tables.filter((table) => table.kind === "data" && table.rows.length && !shownElsewhere.includes(table.key))
    .sort((a, b) => b.columns.includes("calls") - a.columns.includes("calls"))
    .map((table) => dataTable(table, { name: table.key === "nodes" ? "Nodes in all runs" : undefined, about: table.columns.includes("self_us") && !table.columns.includes("phase") && totals }));
  const records = report.tables.filter((table) => table.kind === "record").map((table) =>
    html("details", {}, html("summary", {}, title(table.key)), html("dl", {}, table.columns.map((name, i) =>
      table.rows[0][i] !== null && [html("dt", {}, title(name)), html("dd", {}, show[table.kinds[i]](table.rows[0][i]))]))));
  return [lists.length > 0 && section("Tables", nodes, lists), records.length > 0 && section("Details", records)];
}
