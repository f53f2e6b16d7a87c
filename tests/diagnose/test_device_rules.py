"""Device rules, on traces and logs in the documented forms of providers that cannot run here."""

import subprocess
import types

import pytest

import traces
from device_traces import DATA, PLACED, ROUND_TRIP, SHAPE, attention, device_trace, log_of, on
from harness import alarms, by, finding, report, run
from programs import python


def test_a_round_trip_is_at_least_medium(tmp_path):
    result = report(device_trace(tmp_path / "t.json", ROUND_TRIP))
    found = finding(result, "cpu-fallback")
    assert (found["severity"], found["ops"], found["at_stake_us"]) == ("medium", ["Resize"], None)
    assert finding(result, "host-device-copies")["severity"] == "info"


def test_shape_arithmetic_on_the_cpu_is_no_alarm(tmp_path):
    steps = [
        on("CUDA", "Conv", dur=900),
        on("CPU", "Shape", (DATA, SHAPE)),
        on("CPU", "Gather", SHAPE),
        on("CUDA", "MemcpyFromHost", SHAPE, 10),
        on("CUDA", "Conv"),
    ]
    assert report(device_trace(tmp_path / "t.json", steps))["findings"] == []


def test_dear_copies(tmp_path):
    steps = [on("CUDA", "MemcpyFromHost", dur=400), on("CUDA", "Conv", dur=600)]
    assert alarms(report(device_trace(tmp_path / "t.json", steps))) == {"host-device-copies"}


@pytest.mark.parametrize("count", [1, 3])
def test_partitions(count, tmp_path):
    steps = [
        s
        for i in range(count)
        for s in (on("Tensorrt", f"TRTKernel_{i}", dur=900), on("CPU", "NonZero", dur=9))
    ]
    result = report(device_trace(tmp_path / "t.json", steps))
    assert alarms(result) == ({"graph-partitions", "cpu-fallback"} if count > 1 else set())
    assert (
        count == 1
        or "3 partitions, cut apart by NonZero" in finding(result, "graph-partitions")["message"]
    )


@pytest.mark.parametrize(("kernel_us", "fires"), [(3, True), (95, False)])
def test_an_idle_gpu(kernel_us, fires, tmp_path):
    steps = [on("CUDA", "Add", dur=12, kernels=[("add", kernel_us, {})])] * 40
    found = finding(
        report(device_trace(tmp_path / "t.json", steps, run_us=40 * max(13, kernel_us))),
        "underused-gpu",
    )
    assert bool(found) == fires and (not fires or found["severity"] == "high")


@pytest.mark.parametrize(
    ("provider", "op", "cause"),
    [("CUDA", "Conv", "cuDNN"), ("CUDA", "Gemm", "cuBLAS"), ("Tensorrt", "TRTKernel_0", "engine")],
)
def test_a_warm_up_spike(provider, op, cause, tmp_path):
    steps = [on(provider, op), on(provider, "Relu")]
    found = finding(
        report(device_trace(tmp_path / "t.json", steps, first_us=200_000)), "cold-start"
    )
    assert found["severity"] == "info" and found["ops"] == [op] and cause in found["message"]
    assert not finding(report(device_trace(tmp_path / "t.json", steps, first_us=100)), "cold-start")


@pytest.mark.parametrize(
    ("key", "fires"), [(lambda n: n, True), (lambda n: [4, 1, 2, 1][n % 4], False)]
)
def test_shaders_that_keep_compiling(key, fires, tmp_path):
    def steps(number):
        return [
            on("WebGpu", op, kernels=[(op, 50, {"cache_key": f"{op}[x|{hint}]:64"})])
            for op, hint in (("Add", 0), ("DFT", key(number)), ("Mul", 0), ("Sub", 0))
        ]

    trace = device_trace(tmp_path / "t.json", steps, runs=20)
    lines = (
        f'I Starting program "{s[4][0][2]["cache_key"]}" (1, 1, 1)\n'
        for n in range(20)
        for s in steps(n)
    )
    (tmp_path / "t.log").write_text("".join(lines))
    for path, nodes in ((trace, ["DFT_n1"]), (tmp_path / "t.log", [])):
        found = finding(report(path), "shader-recompile")
        assert bool(found) == fires
        if fires:
            assert (found["severity"], found["nodes"], found["at_stake_us"]) == (
                "medium",
                nodes,
                None,
            )
            assert "DFT[x|<18, then 19>]:64" in found["message"]


@pytest.mark.parametrize(
    ("kernel", "backend"),
    [
        ("H128::grp8_bf16::kernel_mha", "XQA"),
        ("cudnn_generated_fort_native_sdpa_sm90_flash_fprop", "cuDNN"),
        ("void onnxruntime::flash::flash_fwd_splitkv_kernel<T>(P)", "Flash"),
        ("fmha_v2_flash_attention_fp16_64_32_S_64_sm80_kernel", "TensorRT-fused"),
        ("void lean_fwd_kernel<Flash_fwd_kernel_traits>(P)", "Lean"),
        ("void attention_kernel_batched_impl<cutlass::half_t>(P)", "memory-efficient"),
        ("attention_softmax_cuda::SoftmaxKernelSmall<half>", "unfused"),
        ("cutlass::Kernel<gemm>", None),
    ],
)
def test_attention_kernels_by_name(kernel, backend, tmp_path):
    result = report(device_trace(tmp_path / "t.json", attention(kernel=kernel)))
    assert (result["attention"][0]["observed"], result["attention"][0]["expected"]) == (
        backend,
        "XQA",
    )
    assert ("slow-attention-kernel" in alarms(result)) == (
        backend in ("memory-efficient", "unfused")
    )


@pytest.mark.parametrize(
    ("options", "obstacle", "best"),
    [
        ({"head": 320}, "over 256", "memory-efficient"),
        ({"op": "MultiHeadAttention", "kind": "float"}, "fp32", "memory-efficient"),
        ({"op": "MultiHeadAttention", "extra": [{"int32": [1, 512]}]}, "mask", "unfused"),
        (
            {"op": "MultiHeadAttention", "extra": [{"float16": [1, 8, 1, 512]}]},
            "bias",
            "unfused",
        ),
        ({"past": 511}, "one buffer", "Flash"),
    ],
)
def test_what_keeps_attention_from_a_faster_kernel(options, obstacle, best, tmp_path):
    result = report(device_trace(tmp_path / "t.json", attention(**options)))
    found = finding(result, "slow-attention-kernel")
    assert found["message"].startswith("Expected, not observed") and obstacle in found["message"]
    assert found["severity"] == "info" and result["attention"][0]["expected"] == best


def test_attention_debug_lines(tmp_path):
    trace, log = device_trace(tmp_path / "t.json", attention(head=320)), tmp_path / "out.txt"
    line = "Operator=GroupQueryAttention Node=GroupQueryAttention_n0 DataType=fp16"
    line += " SdpaKernel=EFFICIENT_ATTENTION"
    log.write_text(f"loading\n\x1b[36m{line}\x1b[0m\n" * 3)
    message = finding(report(trace, log), "slow-attention-kernel")["message"]
    assert message.startswith("Observed") and "memory-efficient" in message and "320" in message
    assert finding(report(log), "slow-attention-kernel")["nodes"] == ["GroupQueryAttention_n0"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_alone_and_beside_a_trace(encoding, tmp_path):
    log = tmp_path / "ort.log"
    log.write_bytes(PLACED.encode(encoding))
    assert report(log)["findings"] == []
    assert "2 nodes on CPU, 1 node on CUDA" in run("report", log).out
    log.write_bytes(
        (PLACED + log_of("Add MemcpyToHost before b for CUDAExecutionProvider")).encode(encoding)
    )
    for files in ([log], [log, device_trace(tmp_path / "t.json", ROUND_TRIP)]):
        result = report(*files)
        found = finding(result, "cpu-fallback")
        assert found["ops"] == ["Resize"] and "no kernel" in found["message"]
        assert by(result["placements"], "provider")["CPUExecutionProvider"]["nodes"] == 2


@pytest.mark.parametrize(("placed", "fires"), [("CPU", True), ("CUDA", False)])
def test_a_provider_that_is_missing(placed, fires, tmp_path):
    (tmp_path / "ort.log").write_text(
        "[W:onnxruntime:Default] Failed to create CUDAExecutionProvider. Require cuDNN 9.*\n"
        + log_of(f" All nodes placed on [{placed}ExecutionProvider]. Number of nodes: 24")
    )
    assert alarms(report(tmp_path / "ort.log")) == ({"provider-not-used"} if fires else set())


def test_the_suggested_assert_fails_when_another_provider_ran(tmp_path):
    (tmp_path / "ort.log").write_text(
        "UserWarning: Specified provider 'TensorrtExecutionProvider' is not in available "
        "provider names.\n"
        + log_of(" All nodes placed on [CoreMLExecutionProvider]. Number of nodes: 1")
    )
    code = finding(report(tmp_path / "ort.log"), "provider-not-used")["fix"].splitlines()[-1]

    def check(*providers):
        exec(code, {"session": types.SimpleNamespace(get_providers=lambda: list(providers))})

    check("TensorrtExecutionProvider", "CPUExecutionProvider")
    with pytest.raises(AssertionError):
        check("CoreMLExecutionProvider", "CPUExecutionProvider")


@pytest.mark.parametrize(
    ("op", "operand", "level", "saying"),
    [
        ("Reshape", [4], 0, None),
        ("Reshape", [3], 2, "A run failed: Non-zero status code"),
        ("NoSuchOperator", [4], 2, "The model failed to load"),
        ("Erf", None, 0, "The model failed to load: NOT_IMPLEMENTED"),
    ],
)
def test_a_failure_in_a_real_log_is_the_finding(op, operand, level, saying, tmp_path):
    script = f"""
    from onnx import parser
    model = parser.parse_model('''<ir_version: 8, opset_import: ["" : 13]>
        g (bfloat16[n] x) => (bfloat16[m] y) {{ y = {op}(x) }}''' if {operand is None} else
        '''<ir_version: 8, opset_import: ["" : 13]>
        g (float[n] x, int64[1] s) => (float[m] y) {{ y = {op}(x, s) }}''')
    ort.set_default_logger_severity({level})
    session = load(model.SerializeToString(), log_severity_level={level})
    session.run(None, {{"x": numpy.zeros(4, "f"), "s": numpy.array({operand})}})
    """
    with (tmp_path / "ort.log").open("w") as log:
        subprocess.run(python(script), stderr=log, check=False)
    found = finding(report(tmp_path / "ort.log"), "logged-failure")
    assert bool(found) == bool(saying)
    assert not found or (found["severity"] == "high" and found["message"].startswith(saying))


def test_an_error_that_stops_nothing_is_no_alarm_and_hides_none(tmp_path):
    log = tmp_path / "ort.log"
    pinning = "[E:onnxruntime:Default, env.cc:251 ThreadMain] pthread_setaffinity_np failed\n"
    log.write_text(pinning)
    assert finding(report(log), "logged-failure")["severity"] == "info"
    log.write_text(pinning + "[ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Invalid rank\n")
    found = finding(report(log), "logged-failure")
    assert found["severity"] == "high" and "Invalid rank" in found["message"]


def test_a_load_that_never_ends_is_no_healthy_log(tmp_path):
    began = "[I:onnxruntime:, inference_session.cc:2313 Initialize] Initializing session.\n"
    (tmp_path / "ort.log").write_text(began)
    assert alarms(report(tmp_path / "ort.log")) == {"logged-failure"}


def test_the_operator_decides_what_is_a_partition(tmp_path):
    names = {"Conv": "CUDAExecutionProvider_Conv_0", "Relu": "CUDAExecutionProvider_/act/Relu"}
    names["CUDA_123_0"] = "CUDAExecutionProvider_CUDA_123_0_0"
    events = [
        traces.node(name, op, 100 * i, 90 - i, provider="CUDA")
        for i, (op, name) in enumerate(names.items())
    ]
    path = traces.write(tmp_path / "t.json", [*events, traces.model_run(0, 300)])
    rows = run("report", path, "--by", "op").out.split("\nOperator")[1].splitlines()[1:4]
    assert [row.split("  ")[0] for row in rows] == ["Conv", "Relu", "CUDA partition"]


@pytest.mark.parametrize(
    ("line", "rule", "severity"),
    [
        ("3 Memcpy nodes are added to the graph g for CUDA", "host-device-copies", "info"),
        ("OP Conv(c) running in Fallback mode. May be", "slow-convolutions", "medium"),
    ],
)
def test_a_warning_alone_is_a_finding(line, rule, severity, tmp_path):
    (tmp_path / "ort.log").write_text(log_of(line))
    (found,) = report(tmp_path / "ort.log")["findings"]
    assert (found["rule"], found["severity"]) == (rule, severity)
    assert rule != "host-device-copies" or "3 Memcpy nodes" in found["message"]


@pytest.mark.parametrize("has_events", [False, True])
def test_only_device_events_put_time_at_stake_on_a_device(has_events, tmp_path):
    first, last = [{"float": [1, 64, 32, 32]}], [{"float": [1, 32, 32, 64]}]
    kernels = [("k", 90, {})] if has_events else []
    steps = [
        on("CUDA", "Conv", kernels=kernels),
        on("CUDA", "Transpose", (first, last), 100, kernels),
    ]
    found = finding(report(device_trace(tmp_path / "t.json", steps * 3)), "layout-churn")
    assert (found["severity"] != "info") == (found["at_stake_us"] is not None) == has_events
