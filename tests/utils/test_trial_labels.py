import pytest

from pbo_core.utils.trial_labels import CandidateLabeler, shorten_standalone_name

NAMES = ("fast=5, rate=0.9482483730311, size=1234.56789012", "fast=8, rate=-1.23456789e-05, size=20.0")


def test_float_parameter_names_become_numbered_labels_with_rounded_parameters():
    labeler = CandidateLabeler(NAMES)
    assert list(map(labeler, NAMES)) == [
        "Trial 1 (fast=5, rate=0.948, size=1235)",
        "Trial 2 (fast=8, rate=-1.23e-05, size=20)",
    ]
    assert (labeler(NAMES[1], 26), labeler("a blend"), labeler.is_numbered_by_position) == ("Trial 2", "a blend", True)


def test_label_uses_trial_number_stated_in_names():
    names = [f"trial={number}, {name}" for number, name in zip((7, 0), NAMES, strict=True)]
    assert CandidateLabeler(names)(names[0]) == "Trial 7 (fast=5, rate=0.948, size=1235)"


@pytest.mark.parametrize(
    "names", [("a=0.25, b=0.00001", "a=0.5, b=0.0001"), ("run_1699999999.1234567", "run_1699999999.7654321")]
)
def test_grid_values_and_plain_names_are_not_labeled(names):
    assert tuple(map(CandidateLabeler(names), names)) == tuple(map(shorten_standalone_name, names)) == names
