// What the page opens with: the findings, the rewrites that were kept, and what to do next.

const OPEN_HINTS = 3, FIRST_PHASES = 4;

function codeBlock(code) {
  const pre = html("pre", {}, code);
  const copy = async ({ target }) => {
    // A frame may be refused the clipboard, but can still copy what is selected.
    const bySelection = () => (getSelection().selectAllChildren(pre), document.execCommand("copy"));
    const isCopied = window === window.top && navigator.clipboard ? await navigator.clipboard.writeText(code).then(() => true, bySelection) : bySelection();
    target.textContent = isCopied ? "Copied" : "Press Ctrl+C";
  };
  return html("div", { class: "code" }, html("button", { "aria-live": "polite", onclick: copy, onblur: ({ target }) => (target.textContent = "Copy") }, "Copy"), pre);
}

/** A fix is a sentence and then code. Where the code goes on in another language, a comment in that language says so. */
function advice(fix, label) {
  const [sentence, ...code] = fix.split("\n");
  return [html("p", {}, label && html("strong", {}, `${label}: `), sentence), code.length > 0 && code.join("\n").split(/\n(?=\/[*/] )/).map(codeBlock)];
}

function nodeLinks(f, index) {
  const { items, total } = itemsOf(f.nodes);
  const isNamed = (row) => row.findings.includes(index), rows = nodes ? tableOf("phase_nodes").rows.filter(isNamed) : [];
  const known = new Set(rows.map((row) => row[1]));
  const link = (keeps, label, words) => html("button", { class: "link", onclick: ({ target }) => (nodes.narrow(keeps, words), jump(target, nodes)) }, label);
  const named = items.slice(0, 2).map((name) => (known.has(name) ? link((row) => isNamed(row) && row[1] === name, name, "with that name") : html("span", { class: "soft" }, name)));
  const label = known.size < total ? `show ${grouped(known.size)} of its ${grouped(total)} nodes` : `show all ${grouped(total)} nodes`;
  const rest = total > 2 && (known.size ? link(isNamed, label, `that ${f.rule} names`) : html("span", { class: "soft" }, `and ${grouped(total - 2)} more`));
  return total > 0 && html("div", { class: "nodes" }, named, rest,
    known.size > 0 && known.size < total && html("span", { class: "soft" }, "The JSON format names them all."));
}

function finding(f) {
  const where = [f.session && !f.phase?.startsWith(f.session) && f.session, f.phase].filter(Boolean).join(", ");
  return html("article", { class: f.severity },
    html("div", { class: "bar" }, html("h3", {}, html("span", { class: "badge" }, f.severity), f.rule, where && ` in ${where}`),
      f.at_stake_us !== null && html("span", {}, html("strong", {}, show.time(f.at_stake_us)), ` at stake, ${show.share(f.share)} of a run`)),
    html("p", {}, f.message), advice(f.fix, "Fix"), nodeLinks(f, rowsOf("findings").indexOf(f)));
}

/** For each phase, the operators that take most of the time. */
function whatDominates() {
  return [...groupBy(rowsOf("work_chart"), "phase")].slice(0, FIRST_PHASES).map(([phase, rows], _, phases) => {
    const ops = timeByOp(rows), whole = sum(rows, mainTime(rows));
    const time = mainTime(rows) === "device_us" ? "the device's time" : "a run";
    const largest = ops.filter((each, i) => i < 3 && (!i || each.us > whole / 20))
      .map(({ op, us }, i) => `${op || "An unnamed operator"} ${i ? "" : "takes "}${show.share(us / whole)}${i ? "" : ` of ${time}`}`);
    return whole > 0 && ops.length > 0 && [
      html("p", {}, `${phases.length > 1 ? `In ${phase}, ` : ""}${new Intl.ListFormat("en").format(largest)}.`),
      html("div", { class: "shares", "aria-hidden": "true" }, ops.slice(0, 50).map((each) => html("i", { style: { width: show.share(each.us / whole), background: opColour(each.op) } }))),
    ];
  });
}

function findings() {
  if (!tableOf("findings")) return null;
  const rank = (f) => ["high", "medium", "info"].indexOf(f.severity);
  const all = [...rowsOf("findings")].sort((a, b) => rank(a) - rank(b)), alarms = all.filter((f) => f.severity !== "info");
  const open = alarms.length ? alarms : all.slice(0, OPEN_HINTS), rest = all.slice(open.length), total = tableOf("findings").total;
  const code = (text) => html("code", {}, text);
  return section("Findings",
    !alarms.length && [html("p", {}, "No alarm was raised."), whatDominates()],
    !all.length && rowsOf("work_chart").length > 0 && html("p", {}, html("strong", {}, "To try: "), code("ortscope optimize"),
      " measures whether a rewrite of the model helps, and ", code("ortscope tune"), " whether other session options do."),
    open.map(finding),
    rest.length > 0 && html("details", {}, html("summary", {}, "For information", html("span", { class: "soft" }, ` ${[...groupBy(rest, "rule").keys()].join(", ")}`)), rest.map(finding)),
    total > all.length && html("p", { class: "soft" }, `The page has room for ${all.length} of ${total} findings; the JSON format has all.`));
}

function keptRewrites() {
  const rewrite = ({ name, summary, matches, speedup, prefill_speedup: prefill, nodes: replaced, saving }) => {
    const { items, lacking, total } = itemsOf(replaced);
    const gains = [saving, speedup && `${prefill ? "decode " : ""}speed-up ${speedup}`, prefill && `prefill speed-up ${prefill}`];
    return html("article", {},
      html("div", { class: "bar" }, html("h3", {}, name), html("span", {}, [`in ${many(matches, "place")}`, ...gains].filter(Boolean).join("; "))),
      html("p", {}, summary),
      total > 0 && html("details", {}, html("summary", {}, `Replaces ${total > 1 ? `${many(total, "node")}, such as ` : ""}${items.findLast((name) => !/Constant/.test(name)) ?? items[0]}`),
        html("ul", { tabindex: 0 }, items.map((node) => html("li", {}, node)), lacking > 0 && html("li", { class: "soft" }, `and ${grouped(lacking)} more, for which the page has no room`))));
  };
  return rowsOf("kept_rewrites").length > 0 && section("What changed", rowsOf("kept_rewrites").map(rewrite));
}

const nextSteps = () =>
  report.callouts.length > 0 && section("What to do", report.callouts.map((c) => html("article", {}, html("h3", {}, c.title), html("p", {}, c.message), advice(c.fix))));
