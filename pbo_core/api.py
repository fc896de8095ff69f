"""The public functions. Their keywords are the settings and the options of `read_returns`."""

import os
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import pandas as pd

from pbo_core.config.keywords import document_keywords
from pbo_core.config.settings import (
    DESIGN_SETTINGS,
    NO_COLUMN,
    RANKING_SETTINGS,
    SELECTION_SETTINGS,
    SPLIT_SETTINGS,
    ReadOptions,
    Settings,
    format_unknown_name,
)
from pbo_core.config.yaml_loader import read_yaml_text
from pbo_core.engine.designs import BlockRanking, Cpcv, Cscv, WalkForward
from pbo_core.engine.purging import PeriodMap
from pbo_core.engine.row_times import TimesLike, find_series_index, resolve_row_times
from pbo_core.errors import InputError
from pbo_core.fitting.fitter import CandidateFitter, TradeFunction
from pbo_core.fitting.parameter_grid import CandidateSet, ParameterGrid
from pbo_core.fitting.refit_runner import FIT_SETTING_NAMES, LONGEST_LABEL_KEY, RefitRunner
from pbo_core.io import (
    Source,
    TableWithReferences,
    is_separate_source,
    load_price_table,
    read_returns_with_options,
    split_factor_sources,
)
from pbo_core.returns import Returns
from pbo_core.storage.archive import StudySource, is_study_file
from pbo_core.storage.library import open_study
from pbo_core.storage.outputs import validate_report_path
from pbo_core.strategy.backtest import sweep_strategy
from pbo_core.study.audit_log import StudyMetadata
from pbo_core.study.comparison import StudyComparison
from pbo_core.study.data_source import DataSource
from pbo_core.study.keywords import (
    CpcvKeywords,
    CscvKeywords,
    ReadKeywords,
    RefitKeywords,
    RunKeywords,
    WalkForwardKeywords,
)
from pbo_core.study.spec import SPEC_MODELS, Spec, parse_spec, parse_strategy
from pbo_core.study.study import Study
from pbo_core.study.workspace import Workspace
from pbo_core.utils.files import write_file_atomically
from pbo_core.utils.text import format_count, format_list, truncate_middle
lazy from pbo_core.reporting.report import render_report


def _read_design_inputs(
    source: Source, keywords: Mapping[str, Any], design: str, copy: bool = True
) -> tuple[Returns, Settings]:
    """Return the matrix and the settings for one key of `DESIGN_SETTINGS`.

    A setting of another design raises `InputError`, because it would otherwise be ignored silently.
    """
    design_names, option_names = DESIGN_SETTINGS[design], ReadOptions.model_fields
    valid_names = (*design_names, *SELECTION_SETTINGS, *RANKING_SETTINGS, *SPLIT_SETTINGS, *option_names)
    for name in keywords.keys() - valid_names:
        if name in Settings.model_fields:
            raise InputError(
                f"`{name}` does not apply to {design}, whose settings are {', '.join(design_names)}. Remove it."
            )
        raise InputError(format_unknown_name("setting", name, valid_names))
    settings = Settings.from_dict({name: value for name, value in keywords.items() if name not in option_names})
    options = {name: value for name, value in keywords.items() if name in option_names and name != "benchmark"}
    return read_returns_with_options(source, options, keywords.get("benchmark"), copy=copy), settings


@document_keywords(Settings, ReadOptions, aliases={"embargo_pct": "cscv_embargo_pct"})
def cscv(returns: Source, n_blocks: int | None = None, **settings: Unpack[CscvKeywords]) -> BlockRanking:
    """Compute the probability of backtest overfitting by combinatorially symmetric cross-validation.

    Each half of the `n_blocks` blocks (16, or fewer for a short history) is the training set once.

    Parameters
    ----------
    returns
        Each candidate's results, in any form that `read_returns` accepts.

    Examples
    --------
    >>> result = pbo.cscv("sample_data/noise.csv", n_blocks=10)
    >>> result.n_splits
    252

    References
    ----------
    Bailey, Borwein, López de Prado and Zhu (2017), The probability of backtest overfitting.
    """
    keywords: dict[str, Any] = {**settings, "n_blocks": n_blocks}
    if "embargo_pct" in keywords:
        keywords["cscv_embargo_pct"] = keywords.pop("embargo_pct")
    # Copying a large array would take half as long as CSCV itself, so the result holds no reference to its values.
    return Cscv.from_returns(*_read_design_inputs(returns, keywords, "CSCV", copy=False)).to_ranking()


@document_keywords(Settings, ReadOptions)
def cpcv(
    returns: Source, n_groups: int | None = None, k_test: int | None = None, **settings: Unpack[CpcvKeywords]
) -> Cpcv:
    """Run combinatorial purged cross-validation.

    Each combination of `k_test` of the `n_groups` groups is a test set, and the others select its in-sample winner.

    Parameters
    ----------
    returns
        Each candidate's results, in any form that `read_returns` accepts.

    Examples
    --------
    >>> result = pbo.cpcv("sample_data/noise.csv", n_groups=6, k_test=2)
    >>> result.n_splits, list(result.paths)
    (15, ['path_1', 'path_2', 'path_3', 'path_4', 'path_5'])

    References
    ----------
    López de Prado (2018), Advances in Financial Machine Learning, chapter 12.
    """
    keywords = {**settings, "n_groups": n_groups, "k_test": k_test}
    return Cpcv.from_returns(*_read_design_inputs(returns, keywords, "CPCV"))


@document_keywords(Settings, ReadOptions)
def walk_forward(returns: Source, **settings: Unpack[WalkForwardKeywords]) -> WalkForward:
    """Run a walk-forward test: select a candidate on `train_bars` bars, trade it for `test_bars`, and repeat.

    The training window rolls forward, or expands if `anchored` is set.

    Parameters
    ----------
    returns
        Each candidate's results, in any form that `read_returns` accepts.

    Examples
    --------
    >>> walk = pbo.walk_forward("sample_data/noise.csv", train_bars=500, test_bars=100)
    >>> len(walk.splits), len(walk.path)
    (5, 500)

    References
    ----------
    Pardo (2008), The Evaluation and Optimization of Trading Strategies.
    """
    return WalkForward.from_returns(*_read_design_inputs(returns, settings, "walk-forward"))


@document_keywords(ReadOptions)
def sweep(strategy: str | os.PathLike[str], prices: Source, **options: Unpack[ReadKeywords]) -> Returns:
    """Backtest every parameter combination that a strategy defines.

    Parameters
    ----------
    strategy
        A strategy file, or its text.
    prices
        One market's prices, as a file or a DataFrame.

    Examples
    --------
    >>> matrix = pbo.sweep("sample_data/trend.yaml", "sample_data/eurusd.csv")
    >>> list(matrix.parameters)
    ['fast', 'slow']
    """
    definition, spec = parse_strategy(read_yaml_text(strategy))
    benchmark = options.pop("benchmark", spec.read_options.benchmark)
    read_options = spec.read_options.with_changes(**_drop_in_memory_series(options))
    inputs = TableWithReferences(
        load_price_table(prices, read_options),
        read_options.with_changes(benchmark=None),
        benchmark,
        find_risk_free_source(options, spec),
        find_factor_sources(options, spec),
    )
    returns = inputs.separate_price_columns().read_returns(partial(sweep_strategy, definition))
    return returns.with_recorded_end(read_options.end)


def resolve_specs(spec: str | os.PathLike[str] | None, keywords: Mapping[str, Any]) -> tuple[Spec, Spec]:
    """Return the parsed `spec`, and a copy overridden by `keywords`. Neither contains an in-memory series."""
    file_spec = Spec() if spec is None else parse_spec(read_yaml_text(spec))
    return file_spec, file_spec.with_overrides(_drop_in_memory_series(keywords))


def _is_in_memory_series(value: object) -> bool:
    return not isinstance(value, str | os.PathLike) and is_separate_source(value)


def _drop_in_memory_series(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return `keywords` without the data in `benchmark`, `risk_free` and `factors`, which options cannot store."""
    roles = [role for role in ("benchmark", "risk_free") if _is_in_memory_series(keywords.get(role))]
    factor_names = {"factors": split_factor_sources(keywords["factors"])[0] or None} if "factors" in keywords else {}
    return {**keywords, **dict.fromkeys(roles), **factor_names}


def find_factor_sources(keywords: Mapping[str, Any], file_spec: Spec) -> tuple[Source, ...]:
    """Return the files and data in `factors`, without its column names."""
    return split_factor_sources(keywords.get("factors", file_spec.read_options.factors))[1]


def find_risk_free_source(keywords: Mapping[str, Any], file_spec: Spec) -> Source | None:
    """Return `risk_free` if it is a file or data, and None if it is unset, a rate or a column name."""
    value = keywords.get("risk_free", file_spec.read_options.risk_free)
    return value if is_separate_source(value) else None


def create_study(source: DataSource, spec: Spec, round_of: Study | StudySource | None, name: str | None) -> Study:
    """Return a new study of `source`, or the next round of `round_of` if that is set."""
    StudyMetadata().with_name(name)  # Validate before a round enters the audit log.
    if round_of is None:
        study = source.create_study(source.read_returns(), replace(spec, strategy=None))
    else:
        previous_round = resolve_study(round_of)
        workspace = Workspace(DataSource(previous_round.returns), previous_round)
        study = workspace.create_next_round(workspace.inherit_read_options(source), spec).study
    return study if name is None else study.changed(name=name)


@document_keywords(*SPEC_MODELS.values())
def run(
    returns: Source,
    spec: str | os.PathLike[str] | None = None,
    *,
    turnover: Source | None = None,
    round_of: Study | StudySource | None = None,
    name: str | None = None,
    **settings: Unpack[RunKeywords],
) -> Study:
    """Create a study with its verdict, forecast, gates and audit log. Each result is computed on first access.

    Parameters
    ----------
    returns
        Each candidate's results, one backtest, a study file, or prices if `spec` defines a strategy.
    spec
        A YAML file, or its text. Keywords override it.
    turnover
        The position traded in each period, with the same dates and columns.
    round_of
        The previous round. The new round inherits its read options, design, gates and audit log, and adds its trials.
    name
        The name in the library. If unset, it is derived from the files, the strategy or the candidates.
    require
        The gates, each with its limit.

    Examples
    --------
    >>> study = pbo.run("sample_data/planted_edge.csv", require={"pbo": {"max": 0.4}})
    >>> study.passed
    True

    References
    ----------
    Bailey, Borwein, López de Prado and Zhu (2017), The probability of backtest overfitting.
    Bailey and López de Prado (2014), The deflated Sharpe ratio.
    Hansen (2005), A test for superior predictive ability.
    """
    file_spec, merged_spec = resolve_specs(spec, settings)
    if is_study_file(returns):
        conflicts = {
            "a strategy in `spec`": file_spec.strategy is not None,
            "`turnover`": turnover is not None,
            "an in-memory `benchmark`": _is_in_memory_series(settings.get("benchmark")),
            "a `risk_free` file or Series": find_risk_free_source(settings, file_spec) is not None,
            "`factors` in a file or in memory": bool(find_factor_sources(settings, file_spec)),
            "`round_of`": round_of is not None,
        }
        if names := [name for name, is_set in conflicts.items() if is_set]:
            raise InputError(
                f"A study file contains its own data, so it cannot be combined with {format_list(names)}. "
                "Run the original data file instead."
            )
        return open_study(returns).changed(name=name, **merged_spec.to_keywords())  # type: ignore[arg-type]
    if merged_spec.strategy and isinstance(returns, Returns):
        if returns.sweep is None:
            raise InputError(
                "`spec` defines a strategy, but `returns` is a matrix that no sweep produced. "
                "Pass prices, or the result of `sweep`."
            )
        # The sweep has already applied the read options of the spec file, so only the keywords remain.
        options = {name: value for name, value in merged_spec.read_options.explicit_values.items() if name in settings}
        source = DataSource(returns, ReadOptions.from_dict(options), None, turnover, settings.get("benchmark"))
        factor_sources = find_factor_sources(settings, Spec())
    else:
        benchmark = settings.get("benchmark", file_spec.read_options.benchmark)
        source = DataSource(returns, merged_spec.read_options, merged_spec.strategy, turnover, benchmark)
        factor_sources = find_factor_sources(settings, file_spec)
    source = source.with_changes(risk_free=find_risk_free_source(settings, file_spec), factors=factor_sources)
    if round_of is not None and settings.get("market_parameter", "") is None:
        source = source.with_read_options(market_parameter=NO_COLUMN)
    return create_study(source, merged_spec, round_of, name)


def _inherit_fit_spec(previous_round: Study | None, has_label_ends: bool) -> Spec:
    """Return the spec that a new round's fits inherit from `previous_round`.

    A round without label ends is purged by the longest label of the previous round.
    """
    if previous_round is None:
        return Spec()
    fit_settings = dict(previous_round.returns.provenance.fit_settings)
    max_label_span = fit_settings.pop(LONGEST_LABEL_KEY, previous_round.analysis.blocks.horizon)
    spec = previous_round.spec.with_changes(**{"kind": None, **fit_settings})
    return spec if has_label_ends else spec.with_changes(label_horizon_bars=max_label_span)


@document_keywords(*SPEC_MODELS.values())
def refit(
    trade: TradeFunction,
    grid: ParameterGrid,
    *,
    index: TimesLike | None = None,
    label_end: TimesLike | None = None,
    n_jobs: int | None = None,
    spec: str | os.PathLike[str] | None = None,
    round_of: Study | StudySource | None = None,
    name: str | None = None,
    **settings: Unpack[RefitKeywords],
) -> Study:
    """Create a study of models that are refit on each split. Its matrix and verdict use only forward results.

    Each candidate is fitted on earlier, purged rows and trades the next window, as set by `train_bars`, `test_bars`
    and `anchored`. Each is also fitted on every CPCV split, for the curves and paths in `study.refit`.

    Parameters
    ----------
    trade
        `trade(train, test, **parameters)` takes row positions, fits on `train`, and returns the result of each row of
        `test`, in that order and after costs.
    grid
        The values to try for each parameter, or a list with each candidate's parameters.
    index
        Each row's time, in ascending order; the index of `label_end` if unset. Rows with equal times form one period.
    label_end
        The time at which each row's label is known. Training samples whose labels overlap a test label are purged.
    n_jobs
        The number of joblib processes, or -1 for every core. If unset, 1 or the value in `joblib.parallel_config`.
    spec, round_of, name, require
        As in `run`.
    kind
        The kind of value that `trade` returns: return (the default), percent or pnl.

    Examples
    --------
    >>> asset = pbo.read_returns("sample_data/noise.csv").frame.iloc[:, 0]
    >>> def trade(train, test, lookback):
    ...     return asset.iloc[test] * (asset.iloc[train[-lookback:]].mean() > 0)
    >>> study = pbo.refit(trade, {"lookback": [20, 60, 250]}, index=asset.index, n_groups=6)
    >>> study.returns.row_count, study.refit.paths.shape
    (700, (1000, 5))

    References
    ----------
    López de Prado (2018), Advances in Financial Machine Learning, chapters 7 and 12.
    """
    StudyMetadata().with_name(name)  # Validate before any fit.
    file_spec, merged_spec = resolve_specs(spec, settings)
    if merged_spec.strategy:
        raise InputError(
            "`spec` defines a strategy, but `refit` takes its candidates from `grid`. "
            "Remove the strategy section, or sweep it with `run`."
        )
    row_source = label_end if index is None and isinstance(label_end, pd.Series) else index
    if not isinstance(row_source, Sized):
        raise InputError(
            f"`refit` needs each row's time, but `index` is {truncate_middle(repr(index))}. "
            "Pass a sequence, as in index=X.index or index=range(len(X))."
        )
    times = resolve_row_times(len(row_source), index, label_end)
    previous_round = None if round_of is None else resolve_study(round_of)
    inherited_spec, notes = _inherit_fit_spec(previous_round, label_end is not None), list[str]()
    fit_settings = inherited_spec.settings.with_changes(**merged_spec.settings.explicit_values)
    inherited_options = {"end": inherited_spec.read_options.end, "kind": inherited_spec.read_options.kind}
    fit_options = ReadOptions.from_dict(inherited_options | merged_spec.read_options.explicit_values)
    periods = PeriodMap.from_times(times, label_end, fit_settings.label_horizon_bars)
    fitter = CandidateFitter(trade, CandidateSet.from_grid(grid, notes), n_jobs, fit_settings.seed)
    runner = RefitRunner(fitter, periods, fit_settings, fit_options, notes, find_series_index(index, label_end))
    study_spec = merged_spec.with_changes(
        **dict.fromkeys(FIT_SETTING_NAMES), columns_are=merged_spec.declarations.columns_are or "out_of_sample"
    )
    forward_returns = runner.run_forward_fits()
    source = DataSource(
        forward_returns,
        study_spec.read_options,
        benchmark=settings.get("benchmark", file_spec.read_options.benchmark),
        risk_free=find_risk_free_source(settings, file_spec),
        factors=find_factor_sources(settings, file_spec),
    )
    try:
        create_study(source, study_spec, None, name)  # Validate before the CPCV fits, which take most of the time.
    except InputError as error:
        period_count = format_count(forward_returns.row_count, "period")
        raise error.prefix_message(f"The forward results ({period_count})") from None
    return create_study(
        source.with_changes(data=runner.add_cpcv_fits(forward_returns)), study_spec, previous_round, name
    )


def resolve_study(source: Study | StudySource) -> Study:
    return source if isinstance(source, Study) else open_study(source)


def compare(first: Study | StudySource, second: Study | StudySource) -> StudyComparison:
    """Compare two studies or rounds by verdict, PBO, forecast, and walk-forward results on their common dates.

    Parameters
    ----------
    first, second
        Each a study, or anything that `open_study` accepts.
    """
    return StudyComparison(resolve_study(first), resolve_study(second))


def write_report(study: Study, path: str | os.PathLike[str], sources: Sequence[str] = ()) -> None:
    """Write the self-contained HTML report. `sources` names the data files in the command that reproduces it.

    It replaces only an earlier report. Raise `InputError` if another file is at `path`.
    """
    target_path = validate_report_path(path)
    html = render_report(study, sources)
    write_file_atomically(target_path, lambda file: file.write(html.encode()))
