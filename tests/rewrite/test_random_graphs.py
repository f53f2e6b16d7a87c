"""Rewriting keeps the results of random graphs. `make fuzz ONLY=graphs` tries many more."""

from graph_fuzzing import Comparison

GRAPHS = 600
REWRITES = [
    "gated-activation",
    "prelu",
    "constant-work",
    "kv-repeat",
    "decoder-attention",
    "fused-attention",
    "narrow-weights",
]


def test_random_graphs_keep_their_results(tmp_path):
    comparison = Comparison(tmp_path)
    assert list(comparison.failures(range(GRAPHS))) == []
    counts = comparison.counts
    assert counts["valid graphs"] > 0.98 * GRAPHS and counts["runs"] > 4 * GRAPHS
    assert [name for name in REWRITES if counts[name] < 3] == []
