"""Drives a decoder through a prompt and some steps."""

import json
from pathlib import Path

import numpy as np
import onnxruntime as ort

VOCABULARY = 128


def run_in_place(model, feeds, caches):
    """Gives the logits. Each present is written into its past."""
    binding = model.io_binding()
    binding.bind_output("logits")
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for name, array in caches.items():
        buffer = ort.OrtValue.ortvalue_from_numpy(array)
        binding.bind_ortvalue_input(name, buffer)
        binding.bind_ortvalue_output(name.replace("past_key_values", "present"), buffer)
    model.run_with_iobinding(binding)
    return binding.get_outputs()[0].numpy()


def generation(model, padding, chunks, shares_cache=False):
    """The logits and caches after each chunk of tokens. `padding` has a length for each row."""
    ports = {port.name: port.shape for port in model.get_inputs()}
    is_half = any(port.type == "tensor(float16)" for port in model.get_inputs())
    length = sum(chunks) + 3 if shares_cache else 0
    caches = {
        name: np.zeros(
            (len(padding), shape[1], length, shape[3]), np.float16 if is_half else np.float32
        )
        for name, shape in ports.items()
        if name.startswith("past")
    }
    names = ["logits", *(name.replace("past_key_values", "present") for name in caches)]
    rng, results = np.random.default_rng(0), []
    for new_tokens, total in zip(chunks, np.cumsum(chunks), strict=True):
        kept = np.arange(total) >= np.array(padding)[:, None]
        feeds = {
            "input_ids": rng.integers(0, VOCABULARY, (len(padding), new_tokens)),
            "attention_mask": kept.astype(np.int64),
            "position_ids": np.maximum(kept.cumsum(1) - 1, 0)[:, -new_tokens:].copy(),
        }
        feeds = {name: array for name, array in feeds.items() if name in ports}
        if shares_cache:
            logits = run_in_place(model, feeds, caches)
        else:
            logits, *presents = model.run(names, feeds | caches)
            caches = dict(zip(caches, presents, strict=True))
        results += [logits, *(cache[:, :, :total].copy() for cache in caches.values())]
    return results


def fused_runs(out, feeds):
    """How many GroupQueryAttention nodes run for these inputs."""
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(out.with_name("profile"))
    model = ort.InferenceSession(out, options)
    model.run(None, feeds)
    events = json.loads(Path(model.end_profiling()).read_text())
    return sum(event.get("args", {}).get("op_name") == "GroupQueryAttention" for event in events)


def step(mask, new_tokens):
    """The inputs of a one-layer decoder."""
    batch, total = np.shape(mask)
    cache = np.random.default_rng(0).standard_normal((batch, 2, total - new_tokens, 16), np.float32)
    return {
        "input_ids": np.full((batch, new_tokens), 7),
        "attention_mask": np.array(mask),
        "position_ids": np.tile(np.arange(total - new_tokens, total), (batch, 1)),
        "past_key_values.0.key": cache,
        "past_key_values.0.value": -cache,
    }


def real_logits(results, padding, chunks):
    """Of a generation. A padded token sees no token at all, so float16 changes its result."""
    ends, logits = np.cumsum(chunks), results[:: len(results) // len(chunks)]
    kept = np.arange(ends[-1]) >= np.array(padding)[:, None]
    return [np.concatenate(logits, 1)[kept].astype(np.float32)]
