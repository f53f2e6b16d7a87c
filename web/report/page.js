// The summary, and the order of the page.

function summary() {
  const shownElsewhere = ["Findings", ...(rowsOf("kept_rewrites").length ? ["Changed"] : [])], parts = [];
  for (const [label, text] of report.lines) {
    if (label === null) parts.push(html("h3", { style: { marginTop: "16px" } }, text));
    else if (!shownElsewhere.includes(label)) {
      if (parts.at(-1)?.tagName !== "DL") parts.push(html("dl"));
      parts.at(-1).append(html("dt", {}, label), html("dd", {}, text.replace(/ \(--by \w+\)/, "")));
    }
  }
  parts.push(...report.tables.filter((table) => table.kind === "screen" && !table.key && table.rows.length).map(screenTable));
  const { items: notes, lacking } = itemsOf(report.notes);
  if (notes.length) parts.push(html("ul", { class: "soft" }, notes.map((note) => html("li", {}, note)), lacking > 0 && html("li", {}, `The JSON format has ${many(lacking, "more note")}.`)));
  return parts.length > 0 && section("Summary", parts);
}

/** The tables that the text screen has straight after its headline. */
function leadingTables() {
  const leading = report.tables.filter((table) => table.key === "leading");
  return leading.length > 0 && section(rowsOf("models").length > 1 ? "Time by model" : "Overview", leading.map(screenTable));
}

const sections = [leadingTables(), runsInOrder(), keptRewrites(), findings(), nextSteps(), comparisons(), summary(),
  icicle(), tokenTimes(), latencies(), oneRun(), roofline(), tables()].flat().filter(Boolean);
// In a frame, a link to "#id" would load the host's address.
const linkTo = (target) => html("a", { href: `#${target.id}`, onclick: (click) => (click.preventDefault(), jump(click.target, target)) }, target.dataset.name);
const main = html("main", {}, html("div", { class: "soft" }, `ortscope ${report.command}`), html("h1", {}, report.headline),
  sections.length > 2 && html("nav", {}, sections.map(linkTo)),
  sections, html("footer", {}, `Made by ortscope ${report.version}. This file holds all that it shows, and loads nothing.`));
document.body.append(main);
// The charts follow the page's width, which in a notebook's hidden tab starts as zero.
const fit = () => sections.forEach((each) => each.fit?.());
new ResizeObserver(() => setTimeout(fit)).observe(main);
fit();
