// Captures the runs of onnxruntime-web, with their WebGPU pipeline creations and dispatches, for
// `ortscope report`. Load it as a classic script or import it, in the page or worker that runs
// ONNX Runtime; it defines `ortscope.start`. docs/browser.md is the manual.
// @ts-check
(() => {
  "use strict";
  const scope = /** @type {any} */ (globalThis);
  if (scope.ortscope) return;

  /**
   * @typedef {{run: Function}} Session An InferenceSession.
   * @typedef {{InferenceSession: {prototype: Session}, env: any}} Ort
   * @typedef {{dispatches: number, pipelines: number}} Counts
   * @typedef {object} Run
   * @property {Session} session
   * @property {boolean} warm Its session was seen to run before.
   * @property {number} startMs
   * @property {number} endMs NaN unless it has succeeded.
   * @property {Map<string, Counts>} programs
   * @property {Promise<void>} [done]
   * @typedef {object} Capture
   * @property {string} text The file that `ortscope report` reads.
   * @property {string[]} notes What could not be seen.
   * @property {(name?: string) => void} save Downloads the file. Only a page can.
   */

  /** @type {Set<(run: Run) => void>} */
  const windows = new Set();
  /** @type {Set<Run>} */
  const inFlight = new Set();
  const wrapped = new WeakSet();
  const hasRun = new WeakSet();
  /** @type {WeakMap<object, string>} The program of each pipeline, and of each pass. */
  const programOf = new WeakMap();

  /**
   * @param {any} prototype
   * @param {string} method
   * @param {(self: any, first: any, call: () => any) => any} around
   */
  function wrap(prototype, method, around) {
    const original = prototype?.[method];
    if (!original) return;
    prototype[method] = function (/** @type {any[]} */ ...args) {
      return around(this, args[0], () => original.apply(this, args));
    };
  }

  /**
   * ONNX Runtime executes one WebGPU run at a time, so the work is the oldest one's.
   * @param {string | undefined} program
   * @param {keyof Counts} what
   */
  function count(program, what) {
    const [run] = inFlight;
    if (!run) return;
    const name = program || "unknown";
    const counts = run.programs.get(name) ?? { dispatches: 0, pipelines: 0 };
    counts[what]++;
    run.programs.set(name, counts);
  }

  // The native build labels only the shader module, so pipelines are named as they are made.
  for (const method of ["createComputePipeline", "createComputePipelineAsync"]) {
    wrap(scope.GPUDevice?.prototype, method, (_, descriptor, call) => {
      const made = call();
      const program = descriptor?.compute?.module?.label || descriptor?.label;
      const name = (/** @type {object} */ pipeline) => programOf.set(pipeline, program);
      count(program, "pipelines");
      if (made instanceof Promise) made.then(name, () => {});
      else name(made);
      return made;
    });
  }
  const passes = scope.GPUComputePassEncoder?.prototype;
  wrap(passes, "setPipeline", (pass, pipeline, call) => {
    if (inFlight.size) programOf.set(pass, programOf.get(pipeline) ?? pipeline?.label);
    return call();
  });
  for (const method of ["dispatchWorkgroups", "dispatchWorkgroupsIndirect"]) {
    wrap(passes, method, (pass, _, call) => {
      if (inFlight.size) count(programOf.get(pass), "dispatches");
      return call();
    });
  }

  /** @param {Session} prototype */
  function watchRuns(prototype) {
    if (wrapped.has(prototype)) return;
    wrapped.add(prototype);
    wrap(prototype, "run", (session, _, call) => {
      const warm = hasRun.has(session);
      hasRun.add(session);
      if (!windows.size) return call();
      /** @type {Run} */
      const run = { session, warm, startMs: performance.now(), endMs: NaN, programs: new Map() };
      inFlight.add(run);
      const result = (async () => {
        try {
          const outputs = await call();
          run.endMs = performance.now();
          return outputs;
        } finally {
          inFlight.delete(run);
        }
      })();
      let settle = () => {};
      run.done = new Promise((resolve) => (settle = resolve));
      for (const take of windows) take(run);
      // A promise of its own, so that a rejection which the caller ignores is still reported.
      return result.finally(settle);
    });
  }

  /**
   * @param {Run[]} all
   * @param {any} env
   * @returns {string[]}
   */
  function findGaps(all, env) {
    const failed = all.filter((run) => Number.isNaN(run.endMs)).length;
    const notes = failed ? [`${failed} of the ${all.length} runs failed, and are left out.`] : [];
    if (!all.length)
      notes.push(
        "No run started in the window. Start it before session.run, in the page or worker that " +
          "calls it, and pass the sessions or the copy of onnxruntime-web that made them.",
      );
    else if (!all.some((run) => run.programs.size))
      notes.push(
        "No WebGPU work was seen, so nothing is known about shaders. " +
          (env?.wasm?.proxy
            ? "With env.wasm.proxy it happens in a worker that the script cannot reach: turn " +
              "that off, or save the console log."
            : "The sessions run on another backend, such as wasm, or behind env.wasm.proxy."),
      );
    return notes;
  }

  /**
   * @param {Run[]} all
   * @param {Map<Session, string>} labels
   * @param {string[]} notes
   * @param {string | undefined} runtime
   */
  function toText(all, labels, notes, runtime) {
    /** @type {(name: string, args: object, pid?: number) => object} */
    const mark = (name, args, pid) => ({ cat: "ortscope", ph: "M", name, pid, args });
    const us = (/** @type {number} */ ms) => Math.round(ms * 1000);
    const records = [mark("capture", { version: 1 })];
    let pid = 0;
    for (const [session, name] of labels) {
      const runs = all.filter((run) => run.session === session && !Number.isNaN(run.endMs));
      if (!runs.length) continue;
      const compiled = [...runs[0].programs.values()].some((counts) => counts.pipelines);
      const cold = runs[0].warm ? false : compiled || undefined;
      records.push(mark("process_name", { name, runtime, cold, browser: true }, ++pid));
      for (const { startMs, endMs, programs } of runs) {
        const times = { ts: us(startMs), dur: us(endMs - startMs) };
        records.push({ cat: "Session", ph: "X", name: "model_run", pid, tid: 1, ...times });
        for (const [program, counts] of programs)
          records.push(mark("program", { name: program, ...counts }, pid));
      }
    }
    for (const text of notes) records.push(mark("note", { text, incomplete: true }));
    return `[\n${records.map((record) => JSON.stringify(record)).join(",\n")}\n]\n`;
  }

  /**
   * @param {string} text
   * @param {string} name
   */
  function download(text, name) {
    if (!scope.document)
      throw new Error("ortscope: a worker cannot save a file; post capture.text to the page");
    const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  /**
   * Opens a window. It holds the runs that start before its own `stop`, which waits for them.
   * Windows may overlap, and each gets all of its runs.
   * @param {Ort | Session | Record<string, Session>} target All sessions, one, or some by label.
   * @returns {{stop: () => Promise<Capture>}}
   */
  function start(target) {
    const given = /** @type {any} */ (target) ?? {};
    const isSession = (/** @type {any} */ value) => typeof value?.run === "function";
    const ort = given.InferenceSession ? /** @type {Ort} */ (given) : undefined;
    const named = ort ? [] : Object.entries(isSession(given) ? { session: given } : given);
    if (!ort && !(named.length && named.every(([, each]) => isSession(each))))
      throw new TypeError("ortscope.start needs `ort`, a session, or an object of sessions");
    /** @type {Map<Session, string>} */
    const labels = new Map(named.map(([label, session]) => [session, label]));
    if (ort) watchRuns(ort.InferenceSession.prototype);
    for (const session of labels.keys())
      watchRuns(Object.hasOwn(session, "run") ? session : Object.getPrototypeOf(session));

    /** @type {Run[]} */
    const runs = [];
    const take = (/** @type {Run} */ run) => {
      if (ort && !labels.has(run.session)) labels.set(run.session, `session ${labels.size + 1}`);
      if (labels.has(run.session)) runs.push(run);
    };
    windows.add(take);

    async function finish() {
      windows.delete(take);
      await Promise.all(runs.map((run) => run.done));
      const env = (ort ?? scope.ort)?.env;
      const notes = findGaps(runs, env);
      for (const note of notes) console.warn(`ortscope: ${note}`);
      const text = toText(runs, labels, notes, env?.versions?.web);
      return { text, notes, save: (name = "ortscope-capture.json") => download(text, name) };
    }
    /** @type {Promise<Capture> | undefined} */
    let capture;
    return { stop: () => (capture ??= finish()) };
  }

  scope.ortscope = Object.freeze({ start });
})();
