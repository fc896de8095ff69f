"""Conversion between `NestedSearches` and a study file's `nested.json` and `nested.parquet`."""

from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import FailFast, Field

from pbo_core.returns import NestedSearches
from pbo_core.storage.schemas import Schema

type _Columns = Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1), FailFast()]


class _NestedSearchesSchema(Schema):
    """A study file's `nested.json`. The columns are those of `nested.parquet`."""

    parameters: Annotated[list[dict[str, int | float | str]], FailFast()]
    check_scores: Annotated[list[float], FailFast()]
    split_winners: _Columns
    window_winners: _Columns
    reference_columns: _Columns
    best_trial: str
    trial_count: Annotated[int, Field(ge=1)]
    pruned_count: Annotated[int, Field(ge=0)]
    sampler: str
    fixed_settings: dict[str, bool | int | float | str | None]
    explicit_settings: Annotated[list[str], FailFast()]


def serialize_searches(nested: NestedSearches) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the JSON document, and a table of shape (periods, distinct winners and random trials)."""
    document = _NestedSearchesSchema(
        parameters=list(nested.parameters),
        check_scores=nested.check_scores.tolist(),
        split_winners=nested.split_winners.tolist(),
        window_winners=nested.window_winners.tolist(),
        reference_columns=nested.reference_columns.tolist(),
        best_trial=nested.best_trial_name,
        trial_count=nested.trial_count,
        pruned_count=nested.pruned_count,
        sampler=nested.sampler,
        fixed_settings=dict(nested.fixed_settings),
        explicit_settings=list(nested.explicit_setting_names),
    )
    return document.model_dump(), pd.DataFrame(nested.values, nested.index.rename(None), list(nested.names), copy=False)


def deserialize_searches(document: object, table: pd.DataFrame) -> NestedSearches:
    """Return the searches that `serialize_searches` stored. Raise `ValueError` if they are invalid."""
    stored, values = _NestedSearchesSchema.model_validate(document), table.to_numpy(float)
    max_column = max(*stored.split_winners, *stored.window_winners, *stored.reference_columns)
    is_complete = max_column < len(stored.parameters) == len(stored.check_scores) == table.shape[1]
    if not (is_complete and np.isfinite(values).all()):
        raise ValueError("nested.parquet does not match nested.json; expected a column of finite values for each trial")
    return NestedSearches(
        values=values,
        check_scores=np.array(stored.check_scores),
        names=tuple(map(str, table.columns)),
        index=table.index,
        parameters=tuple(stored.parameters),
        split_winners=np.array(stored.split_winners),
        window_winners=np.array(stored.window_winners),
        reference_columns=np.array(stored.reference_columns),
        best_trial_name=stored.best_trial,
        trial_count=stored.trial_count,
        pruned_count=stored.pruned_count,
        sampler=stored.sampler,
        fixed_settings=stored.fixed_settings,
        explicit_setting_names=tuple(stored.explicit_settings),
    )
