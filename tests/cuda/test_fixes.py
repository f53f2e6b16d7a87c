"""Every Python fix of a device rule runs, twice in a row, on the real provider."""

import json

import fixes
import harness
import provider
from device_traces import ROUND_TRIP, device_trace, log_of, on
from models import launch_models

ENGINE = on("Tensorrt", "TRTKernel_0", dur=900)


def traced(steps, **options):
    return lambda model: harness.report(device_trace(model.with_name("t.json"), steps, **options))


def logged(*lines):
    def read(model):
        model.with_name("ort.log").write_text(log_of(*lines))
        return harness.report(model.with_name("ort.log"))

    return read


def with_copied_ends(model):
    path = device_trace(model.with_name("t.json"), [on("CUDA", "Conv", kernels=[("k", 9, {})])])
    events = json.loads(path.read_text())
    copies = [
        dict(e, cat="Kernel", name="MemcpyHostToDevice", ts=e["ts"] + 1, dur=50, tid=-1, args={})
        for e in events
        if e["name"] == "model_run"
    ]
    path.write_text(json.dumps(events + copies))
    return harness.report(path)


def on_tensorrt(command, model, *args):
    """The build accepts TensorRT and its options, and leaves every node to CUDA."""
    build = provider.faulty_build(model.with_name(command), "tensorrt")
    data = launch_models.save_requests(model, 1, 3)
    env = provider.environment(FAULTY_LOG=model.with_name("log"))
    flags = ["--ort", build, "--ep", "tensorrt", "--data", data, "--runs", 1]
    return harness.data(command, model, *flags, *args, env=env)


CASES = [
    ("underused-gpu", provider.profile),
    ("slow-convolutions", logged("OP Conv(c) running in Fallback mode. May be extremely slow.")),
    ("provider-not-used", logged("Failed to create CUDAExecutionProvider. Require cuDNN 9.*")),
    ("host-device-copies", traced(ROUND_TRIP)),
    ("host-device-copies", with_copied_ends),
    ("graph-partitions", traced([ENGINE, on("CPU", "Det"), on("Tensorrt", "TRTKernel_1")])),
    ("cold-start", traced([on("CUDA", "Conv")], first_us=200_000)),
    ("cold-start", traced([ENGINE], first_us=200_000)),
    ("changing-shapes", traced(lambda n: [on("CUDA", "Relu", [{"float": [3**n % 17]}])], runs=9)),
    ("changing-shapes", lambda model: on_tensorrt("profile", model)),
]


def test_every_python_fix_runs_twice(save, tmp_path):
    model = save(launch_models.launch_bound())
    codes = set()
    for rule, diagnose in CASES:
        findings = diagnose(model)["findings"]
        assert any(f["rule"] == rule and fixes.python_of(f["fix"]) for f in findings), rule
        codes |= {fixes.python_of(f["fix"]) for f in findings} - {""}
    fixes.run_twice(sorted(codes), model, tmp_path)


def test_a_fix_finds_pips_libraries_and_keeps_the_users_graph_working(save):
    options = [
        "--ep-option",
        "cudnn_conv_algo_search=DEFAULT",
        "--ep-option",
        "enable_cuda_graph=1",
    ]
    result = provider.profile(save(launch_models.convolutions()), *options)
    code = fixes.python_of(harness.finding(result, "slow-convolutions")["fix"])
    provider.python(
        f"import numpy, onnxruntime\noptions = onnxruntime.SessionOptions()\n{code}\n"
        "for _ in range(2): run({'x': numpy.ones((1, 8, 16, 16), 'f')})"
    )


def test_fixed_sizes_clear_the_way_for_a_graph(save, tmp_path):
    model = save(launch_models.BLOCKED["copied-sizes"]())
    result = provider.profile(model)
    assert (
        "to the device (1) and back (0)" in harness.finding(result, "host-device-copies")["message"]
    )
    assert [row["kind"] for row in result["capture_obstacles"]] == ["copied-sizes"]
    code = fixes.python_of(harness.finding(result, "underused-gpu")["fix"])
    assert 'override_by_name("batch", 1)' in code
    tuned = provider.data("tune", model, "--runs", 4, "--time", 600)["tune"]
    assert tuned["settings"][:2] == ["ep-option.enable_cuda_graph=1", "fix-dim.batch=1"]
    fixes.run_twice([code, tuned["python"]], model, tmp_path)
    assert provider.profile(model, "--fix-dim", "batch=2")["capture_obstacles"] == []


def test_tensorrt_is_offered_fp16_and_tuned_with_it(save):
    model = save(launch_models.layers())
    fix = harness.finding(on_tensorrt("profile", model), "fp16-available")["fix"]
    assert "ortscope tune" in fix and "--quality" in fix
    result = on_tensorrt("tune", model, "--time", 600, "--quality", "snr=30")
    assert {
        "ep-option.trt_fp16_enable=1",
        "ep-option.trt_profile_min_shapes=x:1x512 ep-option.trt_profile_opt_shapes=x:3x512 "
        "ep-option.trt_profile_max_shapes=x:3x512",
    } <= {trial["setting"] for trial in result["trials"] if not trial["error"]}
