import numpy as np
import pytest
import torch
from scipy import stats

from camoflow.components.metrics.bootstrap import paired_difference
from camoflow.components.metrics.inception import inception_score


def test_the_inception_score_matches_torch_fidelity():
    from torch_fidelity.metric_isc import isc_features_to_metric

    logits = 3 * torch.randn(123, 1000, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    assert inception_score(logits.softmax(1).numpy()) == pytest.approx(tuple(isc_features_to_metric(logits).values()))


def test_pairing_finds_a_small_steady_gain_among_very_different_images():
    rng = np.random.default_rng(0)
    before, gain = rng.uniform(0.3, 0.95, 200), rng.normal(0.01, 0.02, 200)
    found = paired_difference(
        {str(n): x for n, x in enumerate(before + gain)}, {str(n): x for n, x in enumerate(before)}
    )
    wanted = stats.bootstrap([gain], np.mean, method="percentile", rng=rng).confidence_interval
    assert found.low > 0
    assert (found.low, found.high) == pytest.approx(tuple(wanted), abs=5e-4)
