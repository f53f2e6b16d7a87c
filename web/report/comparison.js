// The chart of each variant's time against the baseline's.

const TONES = { slower: "high", bad: "high", failed: "high", faster: "good", good: "good" };

/** As the headline words it. */
function difference({ ratio, verdict }) {
  if (verdict !== "faster" && verdict !== "slower") return verdict;
  const size = Math.max(ratio, 1 / ratio);
  return ratio > 1 && ratio < 1.5 ? `${show.share(ratio - 1)} slower` : `${size < 1.01 ? size.toFixed(3) : figure(size)} times ${verdict}`;
}

/** Ratios with their intervals. Each row has `label`, `verdict`, and `ratio` with `ratio_low` and `ratio_high`. */
function forest(name, about, rows) {
  if (rows.length < 2) return null;
  const margin = Math.min(rowsOf("comparison")[0]?.margin ?? 0, 0.9);
  const ends = rows.filter((row) => row.ratio > 0)
    .flatMap((row) => [Math.max(row.ratio_low ?? row.ratio, row.ratio / 3), Math.min(row.ratio_high ?? row.ratio, row.ratio * 3)]);
  const low = least([...ends, 1 - margin]) / 1.03, high = most([...ends, 1 + margin]) * 1.03;
  // The strips are as wide as the labels leave them, so places are given in percent.
  const x = scale(low, high, 0, 100, true), ticks = x.ticks(5);
  const at = (value) => `${x(Math.min(Math.max(value, low), high))}%`;
  const upright = (value, kind) => svg("line", { class: kind, x1: at(value), x2: at(value), y2: "100%" });
  const strip = (...marks) => html("div", { class: "strip", "aria-hidden": "true" }, svg("svg", {}, marks));
  const lines = rows.map((row) => {
    const tone = TONES[row.verdict] ?? "info", paint = `var(--${tone})`;
    const digits = (value) => value.toFixed(row.ratio > 0.8 && row.ratio < 1.25 ? 3 : row.ratio < 0.1 ? 4 : 2);
    const spread = row.ratio_high > row.ratio_low ? ` (${digits(row.ratio_low)} to ${digits(row.ratio_high)})` : "";
    return [
      html("div", { class: "label" }, row.label),
      html("div", { class: `words ${tone}` }, html("strong", {}, difference(row)),
        row.ratio > 0 && row.verdict !== "baseline" && html("div", { class: "soft" }, `${digits(row.ratio)}× the time${spread}`)),
      strip(svg("rect", { x: at(1 - margin), width: `${x(1 + margin) - x(1 - margin)}%`, height: "100%", fill: "var(--band)" }),
        ticks.map((tick) => upright(tick, "grid")), upright(1, "rule"),
        row.ratio_high > 0 && svg("line", { x1: at(row.ratio_low), x2: at(row.ratio_high), y1: "50%", y2: "50%", stroke: paint, "stroke-width": 2.5 }),
        row.ratio > 0 && svg("circle", { cx: at(row.ratio), cy: "50%", r: 5, fill: paint })),
    ];
  });
  const axis = strip(ticks.map((tick) => svg("text", { x: at(tick), y: 16, "text-anchor": "middle" }, `${tidy(tick)}×`)));
  return section(name, html("p", { class: "soft" }, about), html("div", { class: "forest" }, lines, axis));
}

function comparisons() {
  const about = "The time of the runs against the baseline's, with its 95% interval; further left is faster. A difference within the band does not matter.";
  const variants = rowsOf("variants");
  const of = (prefix) => variants.map((row) => ({ label: row.label, verdict: row[`${prefix}verdict`] ?? row.verdict, ratio: row[`${prefix}ratio`],
    ratio_low: row[`${prefix}ratio_low`], ratio_high: row[`${prefix}ratio_high`] }));
  const releases = rowsOf("releases").map((row) => ({ ...row, verdict: row.status }));
  const builds = forest("Builds", "Time against the good end's, with its 95% interval.", releases);
  if (variants[0]?.ttft_us) return [builds, forest("First token", about, of("ttft_")), forest("Decoding", about, of("decode_"))];
  // A larger batch takes longer, although each of its items may take less.
  const batchVaries = new Set(variants.filter((row) => row.items > 0).map((row) => row.items)).size > 1;
  return [builds, batchVaries ? forest("Time for an item", about.replace("the runs", "one item"), of("item_")) : forest("Comparison", about, of(""))];
}
