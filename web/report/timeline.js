// The timelines: the events of one run, and the runs of an application's models.

const FIRST_LANES = 16, DEEPEST = 5;

/** A chart of events in lanes. An event has `lane`, `start_us`, `us`, `depth`, `label`, `words` and `colour`. */
function lanesChart(name, about, all, key, byPhase) {
  // `view` is the stretch of time in sight, and `chosen` the event that the keyboard is on.
  let view, lanes, chosen, viewed, showsAll = false;
  const look = (start, length) => {
    Object.assign(view, { length, start: Math.min(Math.max(start, 0), view.end - length) });
    whole.redraw();
  };
  const middleOf = (event) => event.start_us + event.us / 2;
  const inSight = (time) => time >= view.start && time <= view.start + view.length;
  const zoom = (factor, pivot = chosen && inSight(middleOf(chosen)) ? middleOf(chosen) : view.start + view.length / 2) => {
    const length = Math.min(Math.max(view.length * factor, 2), view.end);
    look(pivot - ((pivot - view.start) * length) / view.length, length);
  };
  const pan = (part) => look(view.start + part * view.length, view.length);
  const reset = () => ((chosen = null), look(0, view.end));
  const step = (across, down) => {
    const from = Math.max(lanes.findIndex((events) => events[0].lane === chosen?.lane), 0);
    const lane = Math.min(Math.max(from + (chosen ? down : 0), 0), lanes.length - 1), events = lanes[lane];
    const distance = (event) => Math.abs(chosen ? middleOf(event) - middleOf(chosen) : event.start_us - view.start);
    if (chosen && lane === from) chosen = events[events.indexOf(chosen) + across] ?? chosen;
    else chosen = events.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    showsAll ||= lane >= FIRST_LANES;
    look(inSight(middleOf(chosen)) ? view.start : middleOf(chosen) - view.length / 2, view.length);
    const { top, bottom } = whole.querySelector(".chosen").getBoundingClientRect();
    if (top < 20 || bottom > innerHeight - 80) scrollBy(0, top - innerHeight / 2);
  };
  const keys = new Map(Object.entries({
    ArrowLeft: () => step(-1, 0), ArrowRight: () => step(1, 0), ArrowUp: () => step(0, -1), ArrowDown: () => step(0, 1),
    "+": () => zoom(0.4), "=": () => zoom(0.4), "-": () => zoom(2.5), Escape: reset,
  }));
  const onkeydown = (event) => {
    if (!keys.has(event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys.get(event.key)();
  };

  const draw = (rows, width, tell) => {
    if (viewed !== rows) {
      const end = most(rows.map((row) => row.start_us + row.us)) || 1;
      [viewed, view, chosen] = [rows, { start: 0, length: end, end }, null];
      lanes = [...groupBy(rows, "lane").values()].map((events) => events.sort((a, b) => a.start_us - b.start_us));
    }
    const x = scale(view.start, view.start + view.length, 8, width - 24);
    const timeAt = (pointer) => view.start + (view.length * (pointer.clientX - pointer.currentTarget.getBoundingClientRect().left - x.from)) / (x.to - x.from);
    const read = (event) => tell(`${event.words}: ${show.time(event.us)}, from ${show.time(event.start_us)}${lanes.length > 1 ? `, on ${event.lane}` : ""}`);
    const rowHeight = lanes.length > 4 ? 17 : 24, marks = [];
    let top = 0, outline = null;
    for (const events of showsAll ? lanes : lanes.slice(0, FIRST_LANES)) {
      marks.push(svg("text", { class: "name", x: 8, y: (top += 17) - 4 }, clip(events[0].lane, width - 16, lanes.map((each) => each[0].lane))));
      const drawnUpTo = [];
      for (const event of events) {
        const left = Math.max(x(event.start_us), x.from), pixels = Math.min(x(event.start_us + event.us), x.to) - left;
        const box = { x: left, y: top + rowHeight * Math.min(event.depth, DEEPEST), width: Math.max(pixels - (pixels > 4), 0.8), height: rowHeight - 1 };
        if (event === chosen && pixels >= 0) outline = svg("rect", { ...box, class: "chosen", fill: "none", stroke: "var(--ink)", "stroke-width": 2, "pointer-events": "none" });
        // Thousands of events share a pixel until one zooms in.
        if (pixels < 0 || left + pixels < drawnUpTo[event.depth]) continue;
        drawnUpTo[event.depth] = left + Math.max(pixels, 0.8);
        marks.push(svg("rect", { ...box, fill: event.colour, onpointerenter: () => read(event), onpointerdown: () => (chosen = event) }));
        if (pixels > 44) marks.push(svg("text", { class: "inside", x: left + 4, y: box.y + rowHeight / 2 + 4 }, clip(event.label, pixels - 6)));
      }
      top += rowHeight * (Math.min(most(events.map((event) => event.depth)), DEEPEST) + 1) + 2;
    }
    if (chosen) read(chosen);
    const onwheel = (wheel) => wheel.ctrlKey && (wheel.preventDefault(), zoom(wheel.deltaY < 0 ? 0.8 : 1.25, timeAt(wheel)));
    const attributes = { width, height: top + 24, tabindex: 0, role: "application", "aria-label": `${name}. The arrow keys choose an event, + and - zoom, and Escape resets.` };
    return [
      svg("svg", { ...attributes, onkeydown, onwheel, onclick: (click) => zoom(0.4, timeAt(click)) }, xAxis(x, 17, top, timeTick), marks, outline),
      key(rows),
      lanes.length > FIRST_LANES && html("button", { class: "more", onclick: () => ((showsAll = !showsAll), whole.redraw()) },
        showsAll ? `Show only ${FIRST_LANES} lanes` : `Show all ${lanes.length} lanes`),
    ];
  };
  const controls = [["Zoom in", "+", () => zoom(0.4)], ["Zoom out", "−", () => zoom(2.5)], ["Earlier", "←", () => pan(-0.4)], ["Later", "→", () => pan(0.4)], ["Reset", "Reset", reset]]
    .map(([label, sign, onclick]) => html("button", { "aria-label": label, onclick }, sign));
  const caption = (rows) => `${about(rows)} Click to zoom in there. The arrow keys read each event, and + and − zoom.`;
  const whole = chart(name, caption, all, draw, { byPhase, controls: html("span", { class: "buttons" }, controls) });
  return whole;
}

function oneRun() {
  const events = rowsOf("timeline_chart").map((row) =>
    ({ ...row, label: row.op || row.name, words: `${row.name}${row.op ? ` (${row.op})` : ""}`, colour: opColour(row.op) }));
  if (events.length < 2) return null;
  const about = (rows) => {
    const { cold, runs, events: total } = phaseFacts(rows[0].phase);
    return sentences(
      runs > 1 ? "The profiled run of median length, as recorded." : "The only run that counts, as recorded.",
      cold && "It is a cold run, which pays for allocation and tuning, so later runs are likely to be faster.",
      total > rows.length && `Of its ${grouped(total)} events, ${grouped(rows.length)} of the longest are drawn.`);
  };
  const isTypical = rowsOf("phase_chart").every((phase) => phase.runs > 1 && !phase.cold);
  const name = isTypical ? "A typical run" : rowsOf("phase_chart").every((phase) => phase.cold) ? "A cold run" : "One run";
  return lanesChart(name, about, events, opLegend, true);
}

function runsInOrder() {
  const runs = rowsOf("runs"), models = [...groupBy(runs, "session").keys()];
  if (rowsOf("models").length < 2) return null;
  // Files that were read together each have a clock of their own. Where one starts anew, its runs are drawn after the others.
  let origin = runs[0].start_us, end = 0, clocks = 1;
  const events = runs.map((run, i) => {
    if (i && run.start_us < runs[i - 1].start_us) [origin, clocks] = [run.start_us - end, clocks + 1];
    end = Math.max(end, run.start_us - origin + run.dur_us);
    return { lane: run.session ?? "other", start_us: run.start_us - origin, us: run.dur_us, depth: 0, label: `run ${run.run}`,
      words: `Run ${run.run}${run.warmup ? ", warm-up" : ""}`, colour: colour(models.indexOf(run.session)) };
  });
  const total = tableOf("runs").total;
  const about = () => sentences("Each model's profiled runs, when they happened.", clocks > 1 && "Separate recordings follow each other.", total > runs.length && `The first ${grouped(runs.length)} of ${grouped(total)} are drawn.`);
  return lanesChart("Runs in order", about, events, () => null, false);
}
