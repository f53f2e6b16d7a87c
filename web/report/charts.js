// The charts of modules, runs and tokens, and the roofline. Each gives a section, or null where the report has no data for it.

function moduleTree(rows, time) {
  const root = { name: "whole model", us: 0, children: new Map() };
  for (const row of rows) {
    let at = root;
    root.us += row[time];
    const path = row.op === null ? ["(outside any node)"] : [...(row.module.replaceAll(".*", "[*]") || "(no module)").split("."), row.op];
    path.forEach((name, depth) => {
      const op = depth + 1 === path.length ? name : null;
      const key = `${op !== null}${name}`;
      if (!at.children.has(key)) at.children.set(key, { name, op, us: 0, parent: at, children: new Map() });
      at = at.children.get(key);
      at.us += row[time];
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
  const inNodes = all.filter((row) => row.op !== null);
  if (!(sum(inNodes.filter((row) => row.module), "us") > sum(inNodes, "us") / 4)) return null;
  let tree, top, wantsHost = false;
  const timeOf = (rows) => (wantsHost ? "us" : mainTime(rows));
  const draw = (rows, width, tell) => {
    const time = timeOf(rows);
    if (tree?.rows !== rows || tree.time !== time) top = tree = Object.assign(moduleTree(rows, time), { rows, time });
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
      const withShare = `${node.name} ${show.share(node.us / tree.us)}`;
      const asTop = () => `${node.parent ? "↩ " : ""}${fits(words, pixels - 28) ? words : clip(withShare, pixels - 28)}`;
      const label = node === top ? asTop() : fits(withShare, pixels - 8) ? withShare : clip(node.name, pixels - 8, [...node.parent.children.values()].map((each) => each.name));
      const onclick = () => zoom(node === top ? (node.parent ?? node) : node);
      box.append(html("button", { style, "aria-label": words, onclick, onfocus: () => tell(words), onpointerenter: () => tell(words) }, label));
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
  const about = (rows) => {
    const { cold, estimated, only_launches } = phaseFacts(rows[0].phase), table = tableOf("work_chart");
    return sentences(
      timeOf(rows) === "device_us" ? "The time of one run's kernels on the device, under the nodes that launched them."
        : mainTime(rows) === "device_us" ? "The host's time in the nodes of one run, which includes waiting for the device."
        : only_launches ? "The host's time in the nodes of one run: launching their work, and waiting. The device's time is not known."
        : `The nodes of one run, ${estimated ? "less the profiler's estimated cost" : "as profiled"}.`,
      cold && "It is a cold run.",
      table.total > all.length && `The page has room for only ${grouped(all.length)} of ${grouped(table.total)} parts.`,
      "Repeated layers are added up. Choose a box to zoom in, and the top one to go back.");
  };
  const sides = menu("Time", mainTime(all) === "device_us" ? ["Device time", "Host time"] : [], (index) => ((wantsHost = index > 0), whole.redraw()));
  const whole = chart("Time by module", about, all, draw, { byPhase: true, controls: [sides] });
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
  const phases = [...groupBy(rowsOf("models").length > 1 ? runs : runs.filter((run) => !run.warmup), "phase").keys()];
  const points = runs.map((run) => ({
    x: run.run, y: run.us, hollow: run.warmup, colour: colour(phases.indexOf(run.phase)),
    words: `Run ${run.run}: ${show.time(run.us)}${run.warmup ? ", warm-up" : ""}${phases.length > 1 ? `, ${run.phase}` : ""}`,
  }));
  const logarithmic = most(runs.map((run) => run.us)) > 8 * least(runs.map((run) => run.us));
  const about = sentences(
    `With the profiler ${rowsOf("latency")[0]?.profiled === false ? "off" : "on"}.`,
    runs.some((run) => run.warmup) && "Hollow points are warm-up.",
    logarithmic && "The scale is logarithmic.",
    runs.length < most(runs.map((run) => run.run)) && "Only some of the runs are drawn, evenly spaced.");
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
  const about = `The line is what this machine can do on ${many(threads, "thread")}: ${figure(bandwidth)} GB/s from memory, and ${figure(peak)} GFLOP/s in float32. Caches and integers can beat it. A larger point takes more time.`;
  return chart("Roofline", about, all, draw, { byPhase: true });
}
