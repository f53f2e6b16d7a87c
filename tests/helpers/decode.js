// Drives the tests' decoder as an application would: four tokens, and then one at a time.

export async function load(version, build) {
  const ort = await import(`./${version}/ort.${build}.min.mjs`);
  ort.env.wasm.numThreads = 1;
  return ort;
}

export async function decoder(ort, backend = "webgpu") {
  const session = await ort.InferenceSession.create(`${location.origin}/mha_decoder.onnx`, {
    executionProviders: [backend],
    logSeverityLevel: ort.env.debug ? 1 : 2,
  });
  const filled = (...dims) =>
    new ort.Tensor(new Float32Array(dims.reduce((a, b) => a * b)).fill(0.5), dims);
  let outputs;
  async function step() {
    const feeds = { x: filled(1, outputs ? 1 : 4, 32) };
    for (const name of session.inputNames.filter((name) => name.startsWith("past")))
      feeds[name] = outputs?.[name.replace("past", "present")] ?? filled(1, 2, 0, 16);
    const start = performance.now();
    outputs = await session.run(feeds);
    return performance.now() - start;
  }
  return { session, step };
}
