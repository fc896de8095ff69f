import pbo_core as pbo
from tests.matrices import make_matrix_with_edge


def test_forecast_chart_draws_each_step_and_the_range():
    study = pbo.run(make_matrix_with_edge(), n_blocks=4, noise_draws=19)
    forecast, (bars, range_line) = study.forecast, pbo.plot.forecast(study).data
    assert list(bars.x) == [forecast.backtest, forecast.adjusted, forecast.sharpe]
    assert list(range_line.x) == [forecast.low, forecast.high]
