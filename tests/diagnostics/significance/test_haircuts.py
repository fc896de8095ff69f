import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.diagnostics.significance import haircuts
from tests.diagnostics.helpers import compute_reference_sharpe
from tests.matrices import make_matrix_with_edge


def test_p_value_adjustments_match_published_values():
    p_values = np.array([0.005, 0.009, 0.0128, 0.0135, 0.045, 0.06])
    assert haircuts.adjust_holm(p_values, 6) == pytest.approx([0.03, 0.045, 0.0512, 0.0512, 0.09, 0.09])
    assert haircuts.adjust_bonferroni(p_values, 6) == pytest.approx(6 * p_values)
    assert haircuts.adjust_bhy(p_values, 6)[:5] == pytest.approx([0.0496] * 4 + [0.1323], abs=5e-5)


def test_haircut_sharpe_reproduces_adjusted_p_value_in_single_test():
    frame = make_matrix_with_edge()
    result = pbo.run(frame).haircuts
    bonferroni = result.adjusted[0]
    assert result.sharpe == pytest.approx(compute_reference_sharpe(frame["s03"]))
    assert bonferroni.p_value == pytest.approx(20 * result.p_value)
    centered = frame["s03"] - frame["s03"].mean()
    haircut_frame = pd.DataFrame({"a": centered + bonferroni.sharpe / np.sqrt(252) * centered.std(), "b": frame["s00"]})
    assert pbo.run(haircut_frame).haircuts.p_value == pytest.approx(bonferroni.p_value, rel=1e-6)
