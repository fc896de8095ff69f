"""`optimize`, the public function that reruns an optimizer inside each split."""

import os
from typing import Any, Unpack

from pbo_core.api import create_study, find_factor_sources, find_risk_free_source, resolve_specs, resolve_study
from pbo_core.config.keywords import document_keywords
from pbo_core.diagnostics.basis import resolve_basis
from pbo_core.engine.design_builders import build_cscv_blocks
from pbo_core.engine.objectives import validate_metric_inputs
from pbo_core.errors import InputError
from pbo_core.fitting.backtester import BacktestFunction
from pbo_core.fitting.optimize_runner import OptimizeRunner
from pbo_core.fitting.search import SamplerFactory
from pbo_core.storage.archive import StudySource
from pbo_core.study.audit_log import StudyMetadata
from pbo_core.study.data_source import DataSource
from pbo_core.study.keywords import RefitKeywords
from pbo_core.study.rounds import inherit_read_options, inherit_spec
from pbo_core.study.spec import SPEC_MODELS
from pbo_core.study.study import Study

DEFAULT_GROUP_COUNT = 6


@document_keywords(*SPEC_MODELS.values())
def optimize(
    backtest: BacktestFunction,
    *,
    sampler: SamplerFactory | None = None,
    n_jobs: int | None = None,
    checkpoint_directory: str | os.PathLike[str] | None = None,
    spec: str | os.PathLike[str] | None = None,
    round_of: Study | StudySource | None = None,
    name: str | None = None,
    **settings: Unpack[RefitKeywords],
) -> Study:
    """Create a study by running an Optuna search on all the data, and again in each CPCV split and forward window.

    The search on all the data gives the matrix and the selected strategy. The curves, walk-forward, forecast, verdict
    and gates come from the other searches, each of which scores its trials on its own training data alone.

    Parameters
    ----------
    backtest
        `backtest(trial)` suggests parameters on an Optuna trial, and returns a Series with the result of each period
        of the whole history, after costs. It may raise `optuna.TrialPruned` for invalid parameters.
    sampler
        `sampler(seed=...)` returns a new Optuna sampler. `optuna.samplers.TPESampler` if unset.
    n_jobs
        The number of joblib processes, or -1 for every core. If unset, 1 or the value in `joblib.parallel_config`.
    checkpoint_directory
        Where each finished search is stored, so that the same call resumes an interrupted run.
    spec, round_of, name, require
        As in `run`.
    n_trials
        The trials of each search, including pruned ones. 200 if unset.
    n_groups
        The number of CPCV groups. 6 if unset, which gives 15 splits.
    kind
        The kind of value that `backtest` returns: return (the default), percent or pnl.

    Examples
    --------
    >>> asset = pbo.read_returns("sample_data/noise.csv").frame.iloc[:, 0]
    >>> def backtest(trial):
    ...     lookback = trial.suggest_int("lookback", 2, 60)
    ...     return asset * (asset.rolling(lookback).sum().shift() > 0)
    >>> study = pbo.optimize(backtest, n_trials=10)
    >>> study.returns.candidate_count, study.cpcv.curves.shape
    (10, (1000, 15))

    References
    ----------
    Cawley and Talbot (2010), On over-fitting in model selection and subsequent selection bias in performance
    evaluation.
    """
    StudyMetadata().with_name(name)  # Validate before any search.
    keywords: dict[str, Any] = dict(settings)
    n_trials = keywords.pop("n_trials", None)
    file_spec, merged_spec = resolve_specs(spec, keywords)
    if merged_spec.strategy:
        raise InputError(
            "`spec` defines a strategy, but `optimize` takes its candidates from `backtest`. "
            "Remove the strategy section, or sweep it with `run`."
        )
    previous_round = None if round_of is None else resolve_study(round_of)
    search_settings, options = merged_spec.settings, merged_spec.read_options
    if previous_round:
        inherited_settings = inherit_spec(previous_round, previous_round.returns).settings
        search_settings = inherited_settings.with_changes(**search_settings.explicit_values)
    group_count = search_settings.explicit_values.get("n_groups", DEFAULT_GROUP_COUNT)
    search_settings = search_settings.with_changes(n_groups=group_count)
    runner = OptimizeRunner(
        backtest, 200 if n_trials is None else n_trials, sampler, n_jobs, checkpoint_directory, search_settings, options
    )
    study_spec = merged_spec.with_changes(kind=None, n_groups=group_count)
    source = DataSource(
        runner.probe_returns,
        study_spec.read_options,
        benchmark=settings.get("benchmark", file_spec.read_options.benchmark),
        risk_free=find_risk_free_source(settings, file_spec),
        factors=find_factor_sources(settings, file_spec),
    )
    template = (inherit_read_options(source, previous_round) if previous_round else source).read_returns()
    # Raise what the study would raise, before the searches.
    validate_metric_inputs(template, search_settings.objective)
    resolve_basis(template, search_settings.basis)
    build_cscv_blocks(template, search_settings)
    return create_study(source.with_changes(data=runner.run_searches(template)), study_spec, previous_round, name)
