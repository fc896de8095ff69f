"""The alternative readings that resolve an audit finding."""

from dataclasses import replace

from pbo_core.config.settings import ReadOptions
from pbo_core.diagnostics.data.audit import AuditFinding
from pbo_core.errors import ReadOptionChoice
from pbo_core.io.inference.markets import build_pooling_choice, find_market_parameter
from pbo_core.returns import Returns
from pbo_core.utils.text import format_list, truncate_middle


def list_corrections(finding: AuditFinding, returns: Returns, options: ReadOptions) -> list[ReadOptionChoice]:
    """Return the choices whose `options`, added to the `options` that `returns` was read with, resolve `finding`."""

    def build_exclusion(names: tuple[str, ...]) -> ReadOptionChoice:
        label = f"Leave out {format_list(names, 3)}"
        return ReadOptionChoice("exclude", label, options={"exclude": (*options.exclude, *names)})

    if finding.code == "unpooled_markets" and (parameter := find_market_parameter(returns.parameters)):
        choice = build_pooling_choice(parameter)
        # Pooling handles late starts and holidays, so an earlier answer about gaps would only lose data.
        return [replace(choice, options={**choice.options, "missing": None})]
    if finding.code == "no_risk_free":
        return [ReadOptionChoice("excess", "The candidates are excess returns already", options={"risk_free": 0.0})]
    if finding.code == "late_start" and (late_names := returns.provenance.late_start_names):
        return [
            *([build_exclusion(late_names)] if returns.candidate_count - len(late_names) >= 2 else []),
            ReadOptionChoice("zero", "Take them as flat before they begin", options={"missing": "zero"}),
            ReadOptionChoice("drop_rows", "Keep the shorter history", options={"missing": "drop_rows"}),
        ]
    if finding.code not in ("index_like", "not_a_trial"):
        return []
    benchmark_choices = [
        ReadOptionChoice("benchmark", f"Make {truncate_middle(name)} the benchmark", options={"benchmark": name})
        for name in finding.names[:2]
        if returns.benchmark is None
    ]
    return [*benchmark_choices, build_exclusion(finding.names)]
