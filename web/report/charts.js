// The charts. Each gives a section, or null where the report has no data for it.

function moduleTree(rows) {
  const root = { name: "whole model", us: 0, children: new Map() };
  for (const row of rows) {
    let at = root;
    root.us += row.us;
    const path = [...(row.module.replaceAll(".*", "[*]") || "(no module)").split("."), row.op];
    path.forEach((name, depth) => {
      const op = depth + 1 === path.length ? name : null;
      const key = `${op !== null}${name}`;
      if (!at.children.has(key)) at.children.set(key, { name, op, us: 0, parent: at, children: new Map() });
      at = at.children.get(key);
      at.us += row.us;
    });
  }
  // A module that holds only one other adds a row and says nothing.
  const shorten = (node) => {
    for (let only; node.parent && node.children.size === 1 && ([only] = node.children.values()) && only.op === null; )
      Object.assign(node, { name: `${node.name}.${only.name}`, children: only.children });
    for (const child of node.children.values()) shorten(Object.assign(child, { parent: node }));
  };
  shorten(root);
  return root;
}

function icicle() {
  const all = rowsOf("work_chart");
  if (!(sum(all.filter((row) => row.module), "us") > sum(all, "us") / 4)) return null;
  let tree, top;
  const draw = (rows, width, tell) => {
    if (tree?.rows !== rows) top = tree = Object.assign(moduleTree(rows), { rows });
    const pathOf = (node) => (node.parent?.parent ? `${pathOf(node.parent)} › ${node.name}` : node.name);
    const box = html("div", { class: "icicle", onkeydown: (event) => event.key === "Escape" && zoom(tree) });
    const zoom = (node) => ((top = node), whole.redraw());
    let levels = 0;
    const add = (node, left, depth) => {
      const pixels = (node.us / top.us) * width;
      if (!(pixels >= 2) || depth > 14) return;
      const words = `${pathOf(node)}: ${show.time(node.us)}, ${show.share(node.us / tree.us)}`;
      const style = { left: `${left}px`, top: `${28 * depth}px`, width: `${pixels}px` };
      if (node.op !== null && node.parent) Object.assign(style, { background: opColour(node.op), color: "var(--on-fill)" });
      const label = node === top ? `${node.parent ? "↩ " : ""}${words}` : pixels > 110 ? `${node.name} ${show.share(node.us / tree.us)}` : node.name;
      const onclick = () => zoom(node === top ? (node.parent ?? node) : node);
      box.append(html("button", { style, "aria-label": words, onclick, onfocus: () => tell(words), onpointerenter: () => tell(words) }, pixels > 26 && label));
      levels = Math.max(levels, depth + 1);
      for (const child of [...node.children.values()].sort((a, b) => b.us - a.us)) {
        add(child, left, depth + 1);
        left += (child.us / top.us) * width;
      }
    };
    add(top, 0, 0);
    box.style.height = `${28 * levels + 6}px`;
    return [box, opLegend(rows)];
  };
  const measure = rowsOf("trace")[0]?.device_us > 0
    ? "The work of one run: a node's time on the device, or else on the host, without the waits between."
    : "The nodes of one run, less the profiler's estimated cost.";
  const about = `${measure} Repeated layers are added up. Choose a box to zoom in, and the top one to go back.`;
  const whole = chart("Time by module", about, all, draw, { byPhase: true });
  return whole;
}

/** Points with a `y` in microseconds, which the arrow keys step through. */
function scatter(points, width, tell, xName, logarithmic) {
  const ys = points.map((point) => point.y);
  const x = scale(least(points.map((point) => point.x)) - 0.5, most(points.map((point) => point.x)) + 0.5, 62, width - 16);
  const y = logarithmic ? scale(least(ys) / 1.3, most(ys) * 1.3, 190, 8, true) : scale(0, most(ys) * 1.1, 190, 8);
  const ring = svg("circle", { class: "rule", r: 0 });
  let chosen = -1;
  const choose = (index) => {
    const point = points[(chosen = Math.min(Math.max(index, 0), points.length - 1))];
    fill(ring, { cx: x(point.x), cy: y(point.y), r: 7 }, []);
    tell(point.words);
  };
  const onkeydown = (event) => /^Arrow(Left|Right)$/.test(event.key) && choose(chosen + (event.key === "ArrowLeft" ? -1 : 1));
  const r = points.length > 400 ? 2 : 3.5;
  return svg("svg", { width, height: 230, tabindex: 0, role: "img", "aria-label": `Time against ${xName}`, onkeydown },
    xAxis(x, 8, 190, show.count, true), yAxis(y, 62, width - 16, timeTick),
    svg("text", { x: width - 16, y: 225, "text-anchor": "end" }, xName),
    points.map((point, i) => svg("circle", { cx: x(point.x), cy: y(point.y), r, onpointerenter: () => choose(i),
      fill: point.hollow ? "var(--card)" : point.colour, stroke: point.hollow ? "var(--medium)" : null, "stroke-width": 1.5 })),
    ring);
}

function latencies() {
  const runs = rowsOf("run_chart").filter((run) => run.us > 0);
  if (runs.length < 2) return null;
  const phases = [...groupBy(runs.filter((run) => !run.warmup), "phase").keys()];
  const points = runs.map((run) => ({
    x: run.run, y: run.us, hollow: run.warmup, colour: colour(phases.indexOf(run.phase)),
    words: `Run ${run.run}: ${show.time(run.us)}${run.warmup ? ", warm-up" : ""}${phases.length > 1 ? `, ${run.phase}` : ""}`,
  }));
  const logarithmic = most(runs.map((run) => run.us)) > 8 * least(runs.map((run) => run.us));
  const about = [
    `With the profiler ${rowsOf("latency")[0]?.profiled === false ? "off" : "on"}.`,
    runs.some((run) => run.warmup) && "Hollow points are warm-up.",
    logarithmic && "The scale is logarithmic.",
    runs.length < runs.at(-1).run && "Only some of the runs are drawn, evenly spaced.",
  ].filter(Boolean).join(" ");
  const key = phases.length > 1 ? [legend(phases.slice(0, 7).map((phase, i) => [phase, colour(i)]))] : [];
  return chart("Each run", about, points, (_, width, tell) => [scatter(points, width, tell, "run", logarithmic), ...key]);
}

function tokenTimes() {
  const points = rowsOf("token_times").map((row) => ({
    x: row.context, y: row.median_us, colour: colour(0), words: `Token ${row.token}, at a context of ${row.context}: ${show.time(row.median_us)}`,
  }));
  if (points.length < 2) return null;
  const draw = (_, width, tell) => [scatter(points, width, tell, "tokens of context", false)];
  return chart("Token time", "The median time of each decode step, with the profiler off.", points, draw);
}

function timeline() {
  const all = rowsOf("timeline_chart");
  if (all.length < 2) return null;
  let view, viewed;
  const look = (start, length) => {
    length = Math.min(Math.max(length, 2), view.end);
    Object.assign(view, { length, start: Math.min(Math.max(start, 0), view.end - length) });
    whole.redraw();
  };
  const zoom = (factor, pivot = view.start + view.length / 2) => look(pivot - (pivot - view.start) * factor, view.length * factor);
  const pan = (part) => look(view.start + part * view.length, view.length);
  const actions = [["Zoom in", "+", "+ = ArrowUp", () => zoom(0.4)], ["Zoom out", "−", "- ArrowDown", () => zoom(2.5)],
    ["Earlier", "←", "ArrowLeft", () => pan(-0.4)], ["Later", "→", "ArrowRight", () => pan(0.4)]];
  const onkeydown = (event) => {
    const action = actions.find((each) => each[2].split(" ").includes(event.key));
    if (action) event.preventDefault(), action[3]();
  };
  const draw = (rows, width, tell) => {
    const end = most(rows.map((row) => row.start_us + row.us)) || 1;
    if (viewed !== rows) (viewed = rows), (view = { start: 0, length: end, end });
    const x = scale(view.start, view.start + view.length, 8, width - 24);
    const marks = [];
    let top = 0;
    for (const [lane, events] of [...groupBy(rows, "lane")].slice(0, 16)) {
      marks.push(svg("text", { class: "name", x: 8, y: (top += 20) - 6 }, lane));
      const drawnUpTo = [];
      for (const event of events) {
        const left = Math.max(x(event.start_us), x.from), pixels = Math.min(x(event.start_us + event.us), x.to) - left;
        // Thousands of events share a pixel until one zooms in.
        if (pixels < 0 || left + pixels < drawnUpTo[event.depth]) continue;
        drawnUpTo[event.depth] = left + Math.max(pixels, 0.8);
        const y = top + 24 * Math.min(event.depth, 5);
        const onpointerenter = () => tell(`${event.name}${event.op ? ` (${event.op})` : ""}: ${show.time(event.us)}, from ${show.time(event.start_us)}`);
        marks.push(svg("rect", { x: left, y, width: Math.max(pixels - (pixels > 4), 0.8), height: 23, fill: opColour(event.op), onpointerenter,
          onclick: () => zoom(0.4, event.start_us + event.us / 2) }));
        if (pixels > 44) marks.push(svg("text", { class: "inside", x: left + 4, y: y + 16 }, clip(event.op || event.name, pixels - 6)));
      }
      top += 24 * (Math.min(most(events.map((event) => event.depth)), 5) + 1) + 4;
    }
    const label = "Timeline. The arrow keys zoom and pan.";
    return [svg("svg", { width, height: top + 24, tabindex: 0, role: "img", "aria-label": label, onkeydown }, xAxis(x, 20, top, timeTick), marks), opLegend(rows)];
  };
  const controls = actions.map(([name, sign, , onclick]) => html("button", { "aria-label": name, onclick }, sign));
  const about = `The profiled run of median length, as recorded.${all.some((row) => row.thinned) ? " Only its longest events are drawn." : ""} Choose an event to zoom in.`;
  const whole = chart("A typical run", about, all, draw, { byPhase: true, controls });
  return whole;
}

function roofline() {
  const { gflop_s: peak, gb_s: bandwidth, threads } = rowsOf("machine")[0] ?? {};
  const all = rowsOf("work_chart").filter((row) => row.flops > 0 && row.bytes > 0 && row.us > 0);
  if (!peak || !bandwidth || !all.length) return null;
  const draw = (rows, width, tell) => {
    const points = [...groupBy(rows, "op")]
      .map(([op, parts]) => ({ op, part: sum(parts, "us") / sum(rows, "us"), x: sum(parts, "flops") / sum(parts, "bytes"), y: sum(parts, "flops") / sum(parts, "us") / 1000 }))
      .sort((a, b) => b.part - a.part)
      .filter((point, i) => !i || point.part >= 0.005);
    const ridge = peak / bandwidth;
    const low = least([...points.map((point) => point.x), ridge]) / 3, high = most([...points.map((point) => point.x), ridge]) * 4;
    const ys = [...points.map((point) => point.y), peak, low * bandwidth];
    const x = scale(low, high, 48, width - 16, true), y = scale(least(ys) / 2, most(ys) * 2.5, 260, 20, true);
    const marks = points.map((point) => {
      const words = `${point.op}: ${figure(point.y)} GFLOP/s at ${figure(point.x)} FLOPs a byte, ${show.share(point.y / Math.min(peak, point.x * bandwidth))} of the roof`;
      return svg("circle", { cx: x(point.x), cy: y(point.y), r: 4 + 14 * Math.sqrt(point.part), fill: opColour(point.op), stroke: "var(--card)",
        tabindex: 0, role: "img", "aria-label": words, onfocus: () => tell(words), onpointerenter: () => tell(words) });
    });
    return [svg("svg", { width, height: 300 }, xAxis(x, 20, 260, tidy), yAxis(y, 48, width - 16, tidy),
      svg("path", { class: "rule", "stroke-width": 2, d: `M${x(low)} ${y(low * bandwidth)}L${x(ridge)} ${y(peak)}H${x(high)}` }),
      svg("text", { x: 0, y: 11 }, "GFLOP/s"), svg("text", { x: width - 16, y: 295, "text-anchor": "end" }, "FLOPs a byte"), marks), opLegend(points)];
  };
  const about = `The line is what this machine can do on ${threads} thread${threads === 1 ? "" : "s"}: ${figure(bandwidth)} GB/s from memory, and ${figure(peak)} GFLOP/s in float32. Caches and integers can beat it. A larger point takes more time.`;
  return chart("Roofline", about, all, draw, { byPhase: true });
}

/** Ratios with their intervals. Each row has `label`, `verdict`, and `ratio` with `ratio_low` and `ratio_high`. */
function forest(name, about, rows) {
  if (rows.length < 2) return null;
  const margin = Math.min(rowsOf("comparison")[0]?.margin ?? 0, 0.9);
  const tones = { slower: "high", bad: "high", failed: "high", faster: "good", good: "good" };
  const draw = (_, width) => {
    const known = rows.filter((row) => row.ratio > 0);
    const ends = known.flatMap((row) => [Math.max(row.ratio_low ?? row.ratio, row.ratio / 3), Math.min(row.ratio_high ?? row.ratio, row.ratio * 3)]);
    const low = least([...ends, 1 - margin]) / 1.03, high = most([...ends, 1 + margin]) * 1.03;
    const stacked = width < 640, step = stacked ? 44 : 30, bottom = step * rows.length + 4;
    const left = stacked ? 16 : Math.min(most(rows.map((row) => row.label.length)) * 7 + 24, width / 3);
    const x = scale(low, high, left, width - (stacked ? 16 : 230), true);
    const within = (value) => x(Math.min(Math.max(value, low), high));
    const marks = rows.map((row, i) => {
      const y = step * (i + 1) - 13, textY = stacked ? y - 13 : y + 4, tone = `var(--${tones[row.verdict] ?? "info"})`;
      const spread = row.ratio_high > row.ratio_low && !stacked ? ` (${row.ratio_low.toFixed(3)} to ${row.ratio_high.toFixed(3)})` : "";
      return [
        svg("text", { class: "name", x: 0, y: textY }, clip(row.label, stacked ? width - 120 : left - 12), svg("title", {}, row.label)),
        svg("text", { x: width, y: textY, "text-anchor": "end", style: { fill: tone } }, `${row.ratio > 0 ? `${row.ratio.toFixed(3)}×${spread} ` : ""}${row.verdict}`),
        row.ratio_high > 0 && svg("line", { x1: within(row.ratio_low), x2: within(row.ratio_high), y1: y, y2: y, stroke: tone, "stroke-width": 2.5 }),
        row.ratio > 0 && svg("circle", { cx: x(row.ratio), cy: y, r: 5, fill: tone }),
      ];
    });
    return [svg("svg", { width, height: bottom + 22, role: "group", "aria-label": name },
      svg("rect", { x: x(1 - margin), width: x(1 + margin) - x(1 - margin), height: bottom, fill: "var(--band)" }),
      xAxis(x, 0, bottom, (tick) => `${tidy(tick)}×`), svg("line", { class: "rule", x1: x(1), x2: x(1), y2: bottom }), marks)];
  };
  const whole = chart(name, about, rows, draw);
  whole.lastChild.remove();
  return whole;
}

function comparisons() {
  const about = "Time against the baseline's, with its 95% interval; further left is faster. A difference within the band does not matter.";
  const variants = rowsOf("variants");
  const of = (prefix) => variants.map((row) => ({ label: row.label, verdict: row[`${prefix}verdict`], ratio: row[`${prefix}ratio`],
    ratio_low: row[`${prefix}ratio_low`], ratio_high: row[`${prefix}ratio_high`] }));
  const releases = rowsOf("releases").map((row) => ({ ...row, verdict: row.status }));
  return [
    forest("Builds", "Time against the good end's, with its 95% interval.", releases),
    ...(variants[0]?.ttft_us ? [forest("First token", about, of("ttft_")), forest("Decoding", about, of("decode_"))] : [forest("Comparison", about, of(""))]),
  ];
}
