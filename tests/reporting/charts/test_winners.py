import pytest

import pbo_core as pbo
from pbo_core.reporting.charts.winners import plot_win_frequencies
from pbo_core.utils.text import format_list
from tests.matrices import make_noise_matrix


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("Global macro momentum, weekly: fast={}, slow={}, volatility targeted at ten percent", "…fast=5, slow=-1.5…"),
        ("exports_of_the_research_desk_fast_{}_slow_{}_with_costs_and_a_stop_loss", "…desk_fast_5_slow_-1.5…"),
        ("a" * 50 + "{}x{}" + "z" * 50, None),
    ],
    ids=range(3),
)
def test_long_names_that_differ_in_the_middle_get_distinct_labels(pattern, expected):
    names = [pattern.format(fast, slow) for fast in (5, 10, 50) for slow in (-1.5, 1.5, 15)]
    study = pbo.run(make_noise_matrix(200, 9).set_axis(names, axis=1), n_blocks=6)
    tick_labels = plot_win_frequencies(study).layout["yaxis"]["ticktext"]
    short_names = [study.returns.name_shortener(name, 26) for name in names]
    assert len(set(tick_labels)) == len(study.winners)
    assert len(set(short_names)) == 9
    assert max(map(len, short_names)) <= 26
    assert short_names[0] == (expected or short_names[0].removesuffix(" #1") + " #1")
    list_text = format_list(names, 9)
    assert list_text.count(list_text.split(" and ")[-1]) == 1
