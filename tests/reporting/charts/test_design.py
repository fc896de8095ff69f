import pandas as pd

from pbo_core.reporting.charts.design import plot_sensitivity
from pbo_core.study.spec import get_setting_title


def test_sensitivity_chart_merges_ineffective_settings_and_labels_thresholds():
    rows = [
        ("n_blocks", "4", 0.2, False),
        ("n_blocks", "6", 0.4, True),
        ("cscv_embargo_pct", "0", 0.4, True),
        *(
            (name, value, 0.4 - 0.004 * (value == "c"), value == "a")
            for name in ("rank_tie", "median_rule")
            for value in "abc"
        ),
    ]
    chart = plot_sensitivity(pd.DataFrame(rows, columns=["setting", "value", "pbo", "current"]))
    labels = chart.layout["yaxis"]["ticktext"]
    assert (len(labels), labels[-1]) == (4, "<b>Negligible</b>   2 settings")
    assert [list(trace["x"]) for trace in chart.traces] == [[0.4, 0.4, 0.4], [0.2]]
    assert f"“{get_setting_title('rank_tie')}” and “{get_setting_title('median_rule')}” moves" in chart.note
    assert chart.title == "Over 6 sets of validation settings, PBO runs from 20% to 40%"
    thresholds = {shape["x0"]: shape["label"]["text"].strip() for shape in chart.layout["shapes"][1:]}
    assert thresholds == {0.3: "low: under 30%", 0.5: "high: over 50%"}
