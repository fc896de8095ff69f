import pytest

from pages.shell.state.samples import SAMPLE_DIRECTORY, SAMPLES, STRATEGY_EXAMPLES, read_sample_text
from sample_data import generate
from tests.dashboard.tab import Tab


def test_each_sample_has_described_verdict_and_is_not_saved(sample_tab: Tab):
    studies = [sample_tab.select_study(sample.id).study for sample in SAMPLES]
    outcomes = [(study.returns.candidate_count, study.verdict.selection) for study in studies]
    assert outcomes == [
        (120, "overfit"),
        (4, "overfit"),
        (50, "overfit"),
        (50, "reliable"),
        (120, "overfit"),
        (20, "overfit"),
    ]
    assert not sample_tab.repository.directory.exists()


def test_synthetic_samples_match_generator_output():
    for filename, text in generate.generate_samples().items():
        assert (SAMPLE_DIRECTORY / filename).read_text() == text


@pytest.mark.parametrize("filename", list(STRATEGY_EXAMPLES.values()))
def test_example_strategy_sweep_creates_user_study(sample_tab: Tab, filename):
    tab = sample_tab.sweep_strategy(read_sample_text(filename))
    assert (tab.study.returns.sweep.text, tab.sample) == (read_sample_text(filename), None)
