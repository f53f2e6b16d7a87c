"""Rewrites random graphs, and compares each with its original on stock ONNX Runtime."""

import contextlib
import json
import re
import subprocess
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort

from harness import BUILD, ROOT, environment
from models.random_graphs import random_graph
from models.random_layers import random_network
from rewriting import OPS_LIBRARY, OUR_DOMAIN, with_cache_type

# These may rely on it that two dimensions with one name have one size.
TRUSTING_REWRITES = [
    "fused-attention",
    "decoder-attention",
    "kv-repeat",
    "stock-attention",
    "needed-rows",
    "scatter-rows",
]
TOLERANCE = 1e-4


class Mismatch(Exception):
    pass


class Rewriter:
    """The test program that applies every exact rewrite without running the model."""

    def __init__(self, target=""):
        self.process, self.target = None, target

    def rewrite(self, original, rewritten, without_kernels=False):
        """Gives the number of matches of each rewrite."""
        self.process = self.process or subprocess.Popen(
            [BUILD / "tests/rewrite_model"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment(REWRITE_TARGET=self.target),
            text=True,
        )
        print(
            "!" * without_kernels + str(original),
            rewritten,
            sep="\t",
            file=self.process.stdin,
            flush=True,
        )
        answer = self.process.stdout.readline()
        if not answer:
            raise Mismatch(f"rewrite_model ended with status {self.close()}")
        matches = json.loads(answer)
        if "error" in matches:
            raise Mismatch(f"rewrite_model says: {matches['error']}")
        return matches

    def close(self):
        process, self.process = self.process, None
        if not process:
            return 0
        process.communicate()
        return process.returncode


def session_options(optimizes=False, library=False):
    """ORT's optimizer has faults of its own, so results are compared without it."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    # ORT reuses a buffer for a tensor whose dimensions have the same names.
    options.enable_mem_reuse = False
    if not optimizes:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if library:
        options.register_custom_ops_library(str(OPS_LIBRARY))
    return options


def attempt(action, *arguments):
    """Gives the result and None, or None and the error. ORT's errors share no base class."""
    try:
        return action(*arguments), None
    except Exception as error:
        return None, error


def difference(got, expected, tolerance=TOLERANCE):
    """In words, or None. With no tolerance, only the type and the shape count."""
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"is {got.dtype}{list(got.shape)}, and not {expected.dtype}{list(expected.shape)}"
    if tolerance is None or got.tobytes() == expected.tobytes():
        return None
    if got.dtype.kind != "f":
        return f"is {got}, and not {expected}"
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    if np.allclose(got, expected, rtol=0, atol=tolerance * scale, equal_nan=True):
        return None
    return f"differs by up to {np.abs(got - expected).max():.3g}"


class Comparison:
    """`make` gives a graph for a seed. With `optimizes`, ORT also optimizes its new form."""

    def __init__(self, folder, make=random_graph, optimizes=False, target="", tolerance=TOLERANCE):
        self.folder, self.make, self.rewriter = folder, make, Rewriter(target)
        self.tolerance = tolerance
        self.stock, self.with_library = session_options(), session_options(library=True)
        self.as_users_run = {}
        for library in (False, True) if optimizes else ():
            options = session_options(optimizes=True, library=library)
            options.enable_mem_reuse = True
            self.as_users_run[f"optimized, with{'' if library else 'out'} our library"] = options
        self.default_level = session_options(optimizes=True)
        self.run_options = ort.RunOptions()
        self.run_options.log_severity_level = 4
        # Graphs, graphs that ORT loads, runs compared, and the graphs that each rewrite changed.
        self.counts = Counter()

    @staticmethod
    def load(model, options):
        return ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)

    def check_validity(self, original, rewritten):
        for name, check in {
            "onnx.checker": lambda model: onnx.checker.check_model(model, full_check=True),
            "ORT's default level": lambda model: self.load(model, self.default_level),
        }.items():
            _, error = attempt(check, rewritten)
            # For CUDA, a norm may be one of ORT's own operators, which ONNX does not know.
            if self.rewriter.target and re.search(r"No Op registered for \w*LayerNorm", str(error)):
                continue
            if error and not attempt(check, original)[1]:
                raise Mismatch(f"{name} refuses only the rewritten model: {error}")

    def load_rewritten(self, rewritten):
        """Our library can change only a model that names our domain."""
        sessions = {}
        choices = {"without our library": self.stock} | self.as_users_run
        if OUR_DOMAIN.encode() in rewritten:
            choices["with our library"] = self.with_library
        for how, options in choices.items():
            sessions[how], error = attempt(self.load, rewritten, options)
            if error:
                raise Mismatch(f"it does not load {how}: {error}")
        return sessions

    def compare_run(self, reference, sessions, feeds):
        expected, refused = attempt(reference.run, None, feeds, self.run_options)
        if refused:
            return
        self.counts["runs"] += 1
        names = [port.name for port in reference.get_outputs()]
        for how, session in sessions.items():
            if [port.name for port in session.get_outputs()] != names:
                raise Mismatch("its outputs have other names")
            got, error = attempt(
                session.run, None, with_cache_type(session, feeds), self.run_options
            )
            if error:
                raise Mismatch(f"it does not run {how}: {error}")
            for name, own, theirs in zip(names, got, expected, strict=True):
                if self.rewriter.target and name.startswith(("past", "present")):
                    own = own.astype(theirs.dtype)
                if words := difference(own, theirs, self.tolerance):
                    raise Mismatch(f"{how}, output {name} {words}")

    def compare(self, seed):
        """Raises Mismatch, and then leaves the files. So does a crash inside ORT."""
        graph = self.make(seed)
        original = graph.model.SerializeToString()
        self.counts["graphs"] += 1
        paths = [self.folder / f"{seed}{suffix}.onnx" for suffix in ("", ".rewritten")]
        paths[0].write_bytes(original)
        reference, refused = attempt(self.load, original, self.stock)
        if not refused:
            self.counts["valid graphs"] += 1
            matches = self.rewriter.rewrite(*paths, without_kernels=seed % 3 == 0)
            self.counts.update(name for name, count in matches.items() if count)
            rewritten = paths[1].read_bytes()
            sessions = self.load_rewritten(rewritten)
            self.check_validity(original, rewritten)
            trusts_names = any(map(matches.get, TRUSTING_REWRITES))
            for feeds in graph.feeds:
                if trusts_names and graph.contradicts_names(feeds):
                    continue
                try:
                    self.compare_run(reference, sessions, feeds)
                except Mismatch as mismatch:
                    np.savez(self.folder / f"{seed}.npz", **feeds)
                    shapes = {name: list(array.shape) for name, array in feeds.items()}
                    raise Mismatch(f"{mismatch}, for inputs {shapes}") from None
        for path in paths:
            path.unlink(missing_ok=True)

    def failures(self, seeds):
        """Yields a line for each graph that fails."""
        with contextlib.closing(self.rewriter):
            for seed in seeds:
                try:
                    self.compare(seed)
                except Mismatch as mismatch:
                    yield f"{self.folder}/{seed}.onnx: " + str(mismatch).replace("\n", " ")
            if status := self.rewriter.close():
                yield f"rewrite_model ended with status {status}"


def in_half(folder, make=random_network):
    """Random graphs compare and round their values, so of those only the shapes and types count."""
    is_network = make is random_network
    return Comparison(folder, make, is_network, "cuda-fp16", 0.03 if is_network else None)


COMPARISONS = {
    "graphs": Comparison,
    "layers": lambda folder: Comparison(folder, random_network, True),
    "half": in_half,
}


def search(seeds, kind):
    """Returns whether every graph kept its results. `seeds` is FIRST-LAST, or one number.

    A graph that fails stays in build/fuzz/KIND, with its rewritten form and its inputs.
    """
    first, _, last = seeds.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    folder = ROOT / "build/fuzz" / kind
    folder.mkdir(parents=True, exist_ok=True)
    comparison = COMPARISONS[kind](folder)
    failed = 0
    for start in range(0, len(seeds), 5000):
        for failure in comparison.failures(seeds[start : start + 5000]):
            failed += 1
            print(failure, flush=True)
        counts = ", ".join(f"{count} {name}" for name, count in comparison.counts.items())
        print(f"{failed} failed of {counts}", flush=True)
    return not failed
