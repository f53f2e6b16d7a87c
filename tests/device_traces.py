"""Traces and logs in the documented forms of providers that cannot run here."""

import traces
from traces import event, model_run, node

DATA, SHAPE = [{"float": [1, 64, 32, 32]}], [{"int64": [4]}]


def device_trace(path, steps, runs=4, run_us=None, first_us=0):
    """A step is (op, provider, inputs, host time, kernels), and a kernel (name, time, args)."""
    events, ts = [event("Session", "session_initialization", 0, 5)], 10
    for number in range(runs):
        start = ts
        for i, (op, provider, inputs, dur, kernels) in enumerate(
            steps(number) if callable(steps) else steps
        ):
            partition = op.startswith("TRTKernel")
            name = f"{provider}ExecutionProvider_{op}_0" if partition else f"{op}_n{i}"
            inputs, outputs = inputs if isinstance(inputs, tuple) else (inputs, None)
            dur += first_us if number == i == 0 else 0
            events.append(
                node(name, op, ts + 1, dur, provider=provider, inputs=inputs, outputs=outputs)
            )
            for kernel, device_us, args in kernels:
                link = {"parent_name": f"{name}_kernel_time", "op_name": op}
                named = (
                    ("Api", f"{name}&{op}&{kernel}") if "cache_key" in args else ("Kernel", kernel)
                )
                events.append(event(*named, ts + 2, device_us, tid=-1, **link, **args))
            ts += dur + 1
        ts = max(ts + 1, start + (run_us or 0))
        events.append(model_run(start, ts - start))
        ts += 5
    return traces.write(path, events)


def on(provider, op, inputs=DATA, dur=100, kernels=()):
    return (op, provider, inputs, dur, kernels)


ROUND_TRIP = [
    on("CUDA", "Conv"),
    on("CUDA", "MemcpyToHost", dur=5000),
    on("CPU", "Resize", dur=20),
    on("CUDA", "MemcpyFromHost", dur=10),
    on("CUDA", "Conv"),
]


def attention(op="GroupQueryAttention", kind="float16", head=128, past=512, kernel=None, extra=()):
    query, present = {kind: [1, 1, 8 * head]}, {kind: [1, 2, 512, head]}
    inputs = [query, *[{kind: [1, 2, past, head]}] * 2, *extra]
    return [
        on(
            "CUDA",
            op,
            (inputs, [query, present, present]),
            20,
            [(kernel, 300, {})] if kernel else [],
        )
    ]


def log_of(*messages):
    return "".join(f"2026-01-01 [I:onnxruntime:, x.cc:1 F] {m}\r\n" for m in messages)


PLACED = log_of(
    "CUDA kernel not found in registries for Op type: Resize node name: Resize_n2",
    "CUDA kernel not found in registries for Op type: Gather node name: g",
    "Add MemcpyFromHost after c for CUDAExecutionProvider",
    " Node(s) placed on [CPUExecutionProvider]. Number of nodes: 2",
    "  Gather (g)",
    "  Resize (Resize_n2)",
    " Node(s) placed on [CUDAExecutionProvider]. Number of nodes: 1",
    "  Conv (Conv_n0)",
)
