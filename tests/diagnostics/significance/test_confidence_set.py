import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.diagnostics.significance.confidence_set import find_retained_candidates
from tests.matrices import make_matrix_with_edge, make_noise_matrix


def compute_reference_confidence_set(means, mean_errors):
    """Return the retained columns, eliminating one per step as in Hansen, Lunde and Nason (2011)."""
    remaining = list(range(len(means)))
    while len(remaining) > 1:
        deviations = mean_errors[:, remaining].mean(axis=1, keepdims=True) - mean_errors[:, remaining]
        standard_errors = np.sqrt((deviations**2).mean(axis=0))
        t_statistics = (means[remaining].mean() - means[remaining]) / standard_errors
        if np.mean((deviations / standard_errors).max(axis=1) > t_statistics.max()) > 0.1:
            break
        remaining.pop(t_statistics.argmax())
    return remaining


@pytest.mark.parametrize(("candidate_count", "max_mismatches"), [(5, 0), (30, 0), (300, 3)])
def test_confidence_set_matches_reference_implementation(candidate_count, max_mismatches):
    scales, offsets = np.linspace(0.5, 2, candidate_count), np.linspace(-0.004, 0.004, candidate_count)
    frame = make_noise_matrix(300, candidate_count) * scales + offsets
    study = pbo.run(frame, n_blocks=2, kind="return")
    resampled_means = np.array(
        [frame.to_numpy()[study.analysis.basis_resampler.draw_indices(draw)].mean(axis=0) for draw in range(1000)]
    )
    expected = compute_reference_confidence_set(frame.mean().to_numpy(), resampled_means - frame.mean().to_numpy())
    assert 0 < len(expected) < candidate_count
    assert len(set(np.flatnonzero(study.candidates["in_confidence_set"])) ^ set(expected)) <= max_mismatches


def test_confidence_set_treats_duplicates_identically_and_excludes_flat_candidates():
    frame = make_matrix_with_edge(row_count=1500, candidate_count=6)
    study = pbo.run(frame.assign(edge_copy=frame["s03"], noise_copy=frame["s00"], flat=0.0), n_blocks=4)
    assert list(study.candidates.index[study.candidates["in_confidence_set"]]) == ["s03", "edge_copy"]
    assert find_retained_candidates(np.array([1.0, 1.0]), np.ones((9, 2), np.float32)).all()
