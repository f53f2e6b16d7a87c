"""Rewriting keeps the results of random graphs. `make fuzz ONLY=graphs` tries many more."""

from graph_fuzzing import Comparison
from models.random_layers import random_network

GRAPHS, NETWORKS = 600, 300
LAYER_REWRITES = """fold-scales conv-transpose fused-conv conv-as-2d blocked-layout fused-attention
    stock-attention narrow-weights fused-linear needed-rows fused-norm fused-elementwise
    compact-activations compact-norms plain-residuals"""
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


def test_random_networks_keep_their_results(tmp_path):
    comparison = Comparison(tmp_path, random_network, optimizes=True)
    assert list(comparison.failures(range(NETWORKS))) == []
    assert comparison.counts["runs"] > 1.5 * NETWORKS
    assert [name for name in LAYER_REWRITES.split() if comparison.counts[name] < 3] == []
