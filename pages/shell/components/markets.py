"""The Decide page's section on a study that is pooled across markets."""

import pandas as pd

from pages.shell.components.monitoring import render_csv_download
from pages.shell.components.widgets import call_cached, render_chart, render_html, render_subheader
from pbo_core.reporting.charts.markets import plot_market_heatmap
from pbo_core.reporting.tables import markets
from pbo_core.study.study import Study


def render_market_summary(study: Study) -> None:
    if study.markets is None:
        return
    render_subheader(markets.MARKETS_HEADING)
    render_html("text", markets.describe_markets(study, study.markets))
    if study.pooling is not None:
        render_html("table", markets.build_pooling_table(study, study.pooling))


def render_market_details(study: Study, market_results: pd.DataFrame) -> None:
    render_chart(call_cached(plot_market_heatmap, study))
    render_html("table", markets.build_markets_table(market_results))
    render_csv_download(study, "Market weights (CSV)", "market_weights.csv")
