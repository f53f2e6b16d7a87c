"""The intervals of a comparison, against SciPy and against simulated truth."""

import subprocess

import numpy as np
import pytest
from scipy.stats import mstats

from harness import BUILD


def intervals(samples, how="all"):
    text = "".join(" ".join(map(repr, map(float, row))) + "\n" for row in samples)
    out = subprocess.check_output([BUILD / "tests/intervals", how], input=text, text=True)
    rows = [line.split() for line in out.splitlines()]
    return np.array([row[:4] for row in rows], float), [row[4] for row in rows]


def test_they_are_scipys():
    rng = np.random.default_rng(0)
    samples = [rng.standard_t(3, n) for n in [*range(2, 40), 200]]
    for sample, (_, *ours) in zip(samples, intervals(samples)[0], strict=True):
        limits = (len(sample) // 8 / len(sample) + 1e-12,) * 2
        theirs = [mstats.trimmed_mean(sample, limits), *mstats.trimmed_mean_ci(sample, limits)]
        assert ours == pytest.approx(theirs, rel=1e-7)


@pytest.mark.parametrize("how", ["all", "stop"])
@pytest.mark.parametrize("truth", [0, 0.05])
@pytest.mark.parametrize(("count", "noise"), [(3, 0.02), (12, 0.005), (12, 0.02), (25, 0.03)])
def test_they_cover_at_their_stated_rate(how, truth, count, noise):
    samples = truth + noise * np.random.default_rng(1).standard_t(6, (3000, count))
    found, verdicts = intervals(samples, how)
    assert 0.925 < np.mean((found[:, 2] <= truth) & (truth <= found[:, 3])) < 0.97
    assert truth or (verdicts.count("slower") + verdicts.count("faster")) / 3000 < 0.03


def test_each_verdict_needs_its_own_evidence():
    spread = np.linspace(-1, 1, 6)
    cases = {
        "same": 0.02 + 0.001 * spread,
        "slower": 0.04 + 0.04 * spread,
        "faster": -0.04 + 0.04 * spread,
        "unsure": 0.02 + 0.02 * spread,
    }
    assert intervals(cases.values())[1] == list(cases)
    assert intervals([0.2 + spread, [0.5]])[1] == ["unsure", "unsure"]
