// The findings, the tables, and the order of the page.

const PAGE_ROWS = 20;
const SHOWN_ELSEWHERE = ["findings", ...(report.lines.length ? ["rules"] : [])];
// A generation's totals mix prefill with decode.
const OPEN_AT_FIRST = ["generation", rowsOf("generation").length && rowsOf("phase_ops").length ? "phase_ops" : "ops", "variants", "changes", "rewrites", "runtimes", "programs", "rules"];
const searches = new Map();

function dataTable(table) {
  const columns = table.columns.map((name, index) => ({ name, index, kind: table.kinds[index] }))
    .filter(({ index }) => table.rows.some((row) => row[index] !== null && row[index].length !== 0));
  const words = (row, { index, kind }) => (row[index] === null ? "" : show[kind](row[index]));
  const isNumber = (column) => !["text", "list", "flag"].includes(column.kind);
  const body = html("tbody"), count = html("span", { class: "soft", "aria-live": "polite" });
  const more = html("button", { class: "more", onclick: () => draw(limit * 5) }, "Show more");
  const search = html("input", { type: "search", placeholder: "Search", "aria-label": `Search ${title(table.key)}`, oninput: () => ((only = null), draw()) });
  let rows = table.rows, limit = PAGE_ROWS, only = null;
  function draw(most = PAGE_ROWS) {
    const wanted = search.value.toLowerCase();
    const found = rows.filter((row) => (only ? only.has(row[0]) : !wanted || columns.some((column) => words(row, column).toLowerCase().includes(wanted))));
    limit = most;
    body.replaceChildren(...found.slice(0, limit).map((row) => html("tr", {}, columns.map((column) => {
      const text = words(row, column);
      return html("td", { class: isNumber(column) ? "number" : text.length > 48 && "long" }, text);
    }))));
    const cut = table.total > rows.length ? `; the page holds ${show.count(rows.length)}, and the JSON format all` : "";
    count.textContent = `${show.count(Math.min(limit, found.length))} of ${show.count(found.length < rows.length ? found.length : table.total)} rows${cut}`;
    more.hidden = found.length <= limit;
  }
  function sort(heading, column) {
    const order = heading.getAttribute("aria-sort");
    const sign = (order ? order === "ascending" : isNumber(column)) ? -1 : 1, i = column.index;
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compare = isNumber(column) ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    rows = [...rows].sort((a, b) => (a[i] === null) - (b[i] === null) || sign * compare(a[i], b[i]));
    draw(limit);
  }
  const headings = columns.map((column) => html("th", { scope: "col", class: isNumber(column) && "number" },
    html("button", { title: column.name, onclick: (event) => sort(event.target.parentNode, column) }, title(column.name))));
  const whole = html("details", { id: `table-${table.key}`, open: OPEN_AT_FIRST.includes(table.key) && "" },
    html("summary", {}, title(table.key), html("span", { class: "soft" }, ` ${show.count(table.total)}`)),
    table.rows.length > 5 && html("div", { class: "bar" }, count, search),
    html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, headings)), body)), more);
  searches.set(table.key, (names, label) => {
    whole.open = true;
    only = new Set(names);
    search.value = label;
    draw();
    whole.scrollIntoView();
    whole.firstChild.focus({ preventScroll: true });
  });
  if (whole.open) draw();
  whole.addEventListener("toggle", () => count.textContent || draw());
  return whole;
}

function advice(fix) {
  const [sentence, ...code] = fix.split("\n");
  return [html("p", {}, html("strong", {}, "Fix: "), sentence), code.length > 0 && html("pre", { tabindex: 0 }, code.join("\n"))];
}

function finding(f, nodes) {
  const known = f.nodes.filter((name) => nodes.has(name));
  const link = (names, label) => html("button", { class: "link", onclick: () => searches.get("nodes")(names, names.length > 1 ? f.rule : label) }, label);
  const where = [f.phase, f.session].filter((each, i, both) => each && both.indexOf(each) === i).join(", ");
  return html("article", { class: f.severity },
    html("div", { class: "bar" }, html("h3", {}, html("span", { class: "badge" }, f.severity), f.rule, where && ` in ${where}`),
      f.at_stake_us !== null && html("span", {}, html("strong", {}, show.time(f.at_stake_us)), ` at stake, ${show.share(f.share)} of a run`)),
    html("p", {}, f.message), advice(f.fix),
    known.length > 0 && html("div", { class: "nodes" }, known.slice(0, 2).map((name) => link([name], name)), known.length > 2 && link(known, `show ${known.length} nodes`)));
}

function findings() {
  if (!report.tables.some((table) => table.key === "findings"))
    return report.callouts.length > 0 && section("What to do", report.callouts.map((c) => html("article", {}, html("h3", {}, c.title), html("p", {}, c.message), advice(c.fix))));
  const nodes = new Set(rowsOf("nodes").map((node) => node.name));
  const rank = (f) => ["high", "medium", "info"].indexOf(f.severity);
  const all = rowsOf("findings").sort((a, b) => rank(a) - rank(b)), minor = all.filter((f) => f.severity === "info");
  return section("Findings", all.length === minor.length && html("p", {}, "No alarm was raised."),
    all.filter((f) => !minor.includes(f)).map((f) => finding(f, nodes)),
    minor.length > 0 && html("details", {}, html("summary", {}, "For information", html("span", { class: "soft" }, ` ${[...groupBy(minor, "rule").keys()].join(", ")}`)), minor.map((f) => finding(f, nodes))));
}

function summary() {
  const parts = [];
  for (const [label, text] of report.lines) {
    if (label === null) parts.push(html("h3", { style: { marginTop: "16px" } }, text));
    else if (label !== "Findings") {
      if (parts.at(-1)?.tagName !== "DL") parts.push(html("dl"));
      parts.at(-1).append(html("dt", {}, label), html("dd", {}, text.replace(/ \(--by \w+\)/, "")));
    }
  }
  return parts.length + report.notes.length > 0 && section("Summary", parts, report.notes.length > 0 && html("ul", { class: "soft" }, report.notes.map((note) => html("li", {}, note))));
}

function tables() {
  const lists = report.tables.filter((table) => table.kind === "data" && table.rows.length && !SHOWN_ELSEWHERE.includes(table.key));
  const place = (table) => (OPEN_AT_FIRST.includes(table.key) ? 0 : table.key === "nodes" ? 1 : 2);
  const records = report.tables.filter((table) => table.kind === "record").map((table) =>
    html("details", {}, html("summary", {}, title(table.key)), html("dl", {}, table.columns.map((name, i) =>
      table.rows[0][i] !== null && [html("dt", {}, title(name)), html("dd", {}, show[table.kinds[i]](table.rows[0][i]))]))));
  const runs = rowsOf("trace")[0]?.selected_runs;
  return [
    lists.length > 0 && section("Tables", runs > 1 && html("p", { class: "soft" }, `Calls, self times, FLOPs and bytes are totals over ${show.count(runs)} profiled runs.`),
      lists.sort((a, b) => place(a) - place(b)).map(dataTable)),
    records.length > 0 && section("Details", records),
  ];
}

const sections = [findings(), summary(), comparisons(), icicle(), tokenTimes(), latencies(), timeline(), roofline(), tables()].flat().filter(Boolean);
document.body.append(html("main", {}, html("div", { class: "soft" }, `ortscope ${report.command}`), html("h1", {}, report.headline),
  sections.length > 2 && html("nav", {}, sections.map((each) => html("a", { href: `#${each.id}` }, each.dataset.name))),
  sections, html("footer", {}, `Made by ortscope ${report.version}. This file holds all that it shows, and loads nothing.`)));
const fit = () => sections.forEach((each) => each.fit?.());
addEventListener("resize", fit);
fit();
