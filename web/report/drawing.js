// What the charts share: colours, the frame around a chart, scales and axes.

const phaseFacts = (phase) => rowsOf("phase_chart").find((each) => each.phase === phase) ?? {};
/** The column of `work_chart` that says where the time goes. A device's host mostly waits for it. */
const mainTime = (rows) => (sum(rows, "device_us") > 0 ? "device_us" : "us");

/** Each operator's time in some rows of `work_chart`, the largest first. A row with no `op` is outside any node. */
function timeByOp(rows, time = mainTime(rows)) {
  return [...groupBy(rows, "op")].filter(([op]) => op !== null).map(([op, own]) => ({ op, us: sum(own, time) })).sort((a, b) => b.us - a.us);
}

// An operator has one colour in every chart.
const largestOps = timeByOp(rowsOf("work_chart")).slice(0, 7).map((each) => each.op);
const colour = (index) => (index >= 0 && index < 7 ? `var(--c${index})` : "var(--rest)");
const opColour = (op) => colour(largestOps.indexOf(op));
const legend = (pairs) =>
  html("div", { class: "legend" }, pairs.map(([name, background]) => html("span", {}, html("i", { style: { background } }), name)));
function opLegend(rows) {
  const ops = new Set(rows.map((row) => row.op).filter((op) => op !== null));
  const named = largestOps.filter((op) => ops.has(op));
  return legend([...named.map((op) => [op, opColour(op)]), ...(ops.size > named.length ? [["other", colour(-1)]] : [])]);
}

/** A section whose `draw(rows, width, tell)` is called for each width, and for each phase of the rows.
 * `about` is its caption, or gives the caption for the rows. `tell` writes under the chart. */
function chart(name, about, rows, draw, { byPhase = false, controls = [] } = {}) {
  const phases = byPhase ? groupBy(rows, "phase") : new Map([[null, rows]]);
  const caption = html("p", { class: "soft" }), area = html("div");
  const readout = html("p", { class: "readout", "aria-live": "polite" });
  const whole = section(name, caption, area, readout);
  let shown = [...phases.values()][0];
  let width = 0;
  whole.redraw = () => {
    const focused = area.contains(document.activeElement);
    caption.textContent = typeof about === "function" ? about(shown) : about;
    readout.textContent = "";
    area.replaceChildren(...draw(shown, width, (text) => (readout.textContent = text)).filter(Boolean));
    if (focused) area.querySelector("button, [tabindex]")?.focus({ preventScroll: true });
  };
  const choosePhase = (index) => ((shown = [...phases.values()][index]), whole.redraw());
  fill(whole.firstChild, {}, [menu("Phase", [...phases.keys()], choosePhase), controls]);
  whole.fit = () => {
    if (width === area.clientWidth || !area.clientWidth) return;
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

const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "12px system-ui, sans-serif" });
const fits = (text, pixels) => ruler.measureText(text).width <= pixels;

/** Cuts a label to its width, around the place where it first differs from the most similar of its `neighbours`. */
function clip(text, pixels, neighbours = []) {
  if (fits(text, pixels)) return text;
  const sharedWith = (other) => text.split("").findIndex((letter, i) => letter !== other[i]);
  const differsAt = pixels > 30 ? most([0, ...neighbours.map(sharedWith)]) : 0;
  for (let room = Math.min(text.length - 1, Math.floor(pixels / 4)); room >= 3; room--) {
    const end = Math.min(Math.max(room, differsAt + 2), text.length), start = end - room;
    const part = `${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
    if (fits(part, pixels)) return part;
  }
  return "";
}
