"""The report: one self-contained, printable HTML file with the same charts and text as the dashboard."""

import json
import shlex
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from pbo_core.reporting.charts import (
    candidates,
    data,
    design,
    forecast,
    nested,
    paths,
    refit,
    selection,
    significance,
    single_backtest,
    winners,
)
from pbo_core.reporting.charts import decision as decision_charts
from pbo_core.reporting.charts import markets as market_charts
from pbo_core.reporting.charts import monitoring as monitoring_charts
from pbo_core.reporting.charts import track_record as track_record_charts
from pbo_core.reporting.charts.primitives import DARK_COLOR, Chart
from pbo_core.reporting.html import TEMPLATE_ENVIRONMENT
from pbo_core.reporting.tables import attribution, audit_tables, markets, result_tables, track_record
from pbo_core.reporting.tables.decision_log import build_decision_log_table
from pbo_core.reporting.text import (
    audit_history,
    decision,
    findings,
    glossary,
    key_metrics,
    monitoring,
    recommendation,
    search,
    verdict_messages,
)
from pbo_core.reporting.text.history_age import describe_history_age
from pbo_core.reporting.text.nested import NESTED_SENSITIVITY_NOTE
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.reporting.text.trading_rules import describe_trading_rules
from pbo_core.storage.verification import NESTED_VERIFICATION_CAVEAT, REFIT_VERIFICATION_CAVEAT
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.utils import clock
from pbo_core.utils.text import truncate_middle

_CHART_MODULES = (
    candidates,
    data,
    single_backtest,
    decision_charts,
    design,
    market_charts,
    monitoring_charts,
    forecast,
    significance,
    nested,
    paths,
    refit,
    selection,
    track_record_charts,
    winners,
)


def _serialize_chart(chart: Chart) -> Markup:
    """Return the Plotly JSON of `chart` with print-size fonts, and no title or height: the template sets those."""
    figure = json.loads(chart.to_figure().to_json())
    layout = figure["layout"]
    del layout["title"], layout["height"]
    layout["margin"]["t"], layout["font"]["color"] = 10, DARK_COLOR
    layout["font"]["size"] = layout["legend"]["font"]["size"] = 10
    for axis in (layout[name] for name in layout if "axis" in name):
        axis["tickfont"] = {"size": 9.5}
        axis.get("title", {}).update(font={"size": 10})
    # Escaping "<" prevents a candidate name from closing the script element.
    return Markup(json.dumps(figure | {"config": chart.config}, separators=(",", ":")).replace("<", "\\u003c"))


def _build_reproduction_commands(study: Study, sources: Sequence[str]) -> list[str]:
    """Return the shell commands that reproduce `study` from its study file and from the data files `sources`."""
    if study.analysis.is_nested:
        return ["pbo verify FILE.study"]
    arguments = ["pbo", "run", *(sources or ["DATA"]), "--spec", "spec.yaml"]
    if study.returns.benchmark is not None and study.spec.read_options.benchmark is None:
        arguments += ["--benchmark", "BENCHMARK"]
    if study.returns.factors is not None and not study.spec.read_options.factors:
        arguments += ["--factors", "FACTORS"]
    if study.returns.turnover is not None and not study.returns.sweep:
        arguments += ["--turnover", "TURNOVER"]
    return ["pbo verify FILE.study", shlex.join(arguments)]


def render_report(study: Study, sources: Sequence[str] = ()) -> str:
    """Return the HTML report of `study`. `sources` are the data file names shown in the reproduction command."""
    # Computed first: that adds the grid's PBO range to the audit log, which page two summarizes.
    sensitivity_chart = None if study.sensitivity is None else design.plot_sensitivity(study.sensitivity)
    returns, declarations, today = study.returns, study.spec.declarations, clock.get_utc_today()
    spec = study.spec.with_changes(**dict.fromkeys(declarations.explicit_values.keys() - {"columns_are"}))
    author = declarations.author.strip() or audit_tables.UNDECLARED_TEXT
    assumptions = search.describe_assumptions(study)
    warnings = [
        *findings.collect_warnings(study),
        *([f"Assumed, not stated. {assumptions}"] if assumptions else []),
        *findings.describe_unavailable_results(study),
    ]
    return TEMPLATE_ENVIRONMENT.get_template("report.html").render(
        study=study,
        returns=returns,
        cscv=study.cscv,
        Analysis=Analysis,
        verdict_messages=verdict_messages,
        decision=decision,
        decision_log=build_decision_log_table(study),
        findings=findings,
        glossary=glossary,
        key_metrics=key_metrics,
        markets=markets,
        monitoring=monitoring,
        search=search,
        terms=SplitTerms.from_study(study),
        attribution=attribution,
        curve_terms=SplitTerms.for_curves(study),
        audit_tables=audit_tables,
        result_tables=result_tables,
        track_record=track_record,
        charts={module.__name__.rpartition(".")[2]: module for module in _CHART_MODULES},
        title=declarations.title.strip() or "Backtest overfitting report",
        byline=f"Made on {today}. Author: {author}.",
        history_age=describe_history_age(returns, today),
        trading_rules=describe_trading_rules(returns),
        warnings=warnings,
        other_results=audit_history.describe_other_results(study),
        other_results_heading=audit_history.HISTORY_HEADING,
        recommendation=recommendation,
        sensitivity_chart=sensitivity_chart,
        notes=[truncate_middle(note, 600) for note in (*returns.notes[:100], *study.notes)],
        parameters=findings.find_varying_parameters(returns),
        has_grid=findings.has_parameter_grid(returns),
        median_split_index=study.cscv
        and int(np.argmax(study.cscv.rank == np.quantile(study.cscv.rank, 0.5, method="nearest"))),
        commands=_build_reproduction_commands(study, sources),
        spec_yaml=(
            "# The objective is a Python function, so only its author can run this study again."
            if callable(study.settings.objective)
            else spec.to_yaml(returns.sweep.text if returns.sweep else None)
        ),
        nested_caveat=NESTED_VERIFICATION_CAVEAT,
        nested_sensitivity_note=NESTED_SENSITIVITY_NOTE,
        refit_caveat=REFIT_VERIFICATION_CAVEAT,
        serialize_chart=_serialize_chart,
        plotly_js=Markup(get_plotlyjs()),
    )
