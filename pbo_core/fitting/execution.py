"""What `refit` and `optimize` share: seeded calls of user code through joblib, and the options for its results."""

import random
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
lazy from joblib import Parallel

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError
from pbo_core.io import LOAD_OPTIONS
from pbo_core.utils.text import format_list

_PER_PERIOD_KINDS = ("return", "percent", "pnl")


def derive_seed(*parts: object) -> int:
    """Return a 32-bit seed that depends only on the text of `parts`."""
    return zlib.crc32(" ".join(map(str, parts)).encode())


@contextmanager
def seed_global_generators(seed: int) -> Iterator[None]:
    """Seed the global Python and NumPy generators, and restore their states on exit.

    An unseeded model draws from them, and their states would otherwise depend on the worker process.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def validate_job_count(n_jobs: object) -> None:
    if n_jobs is not None and not (isinstance(n_jobs, int | np.integer) and n_jobs):
        raise InputError(f"`n_jobs` cannot be {n_jobs!r}. Pass a number of processes, or -1 for every core.")


def validate_result_options(options: ReadOptions, function_name: str, rejected_names: Iterable[str] = ()) -> None:
    """Raise `InputError` for an option that applies only to a table, or that is in `rejected_names`."""
    if options.kind not in (None, *_PER_PERIOD_KINDS):
        raise InputError(
            f"`kind` cannot be {options.kind} in `{function_name}`, because your function returns a result for each "
            f"row. Use one of: {', '.join(_PER_PERIOD_KINDS)}."
        )
    if names := [
        f"`{name}`" for name in ("missing", *LOAD_OPTIONS, *rejected_names) if name in options.explicit_values
    ]:
        raise InputError(f"`{function_name}` reads no table, so it does not accept {format_list(names)}.")


def _iterate_results(calls: Iterable[Any], n_jobs: int | None, is_ordered: bool) -> Generator[Any]:
    try:
        parallel = Parallel(n_jobs, return_as="generator" if is_ordered else "generator_unordered")
    except ValueError:  # Backends based on multiprocessing do not support generators.
        parallel = Parallel(n_jobs)
    yield from parallel(calls)


@contextmanager
def run_calls(calls: Iterable[Any], n_jobs: int | None, is_ordered: bool = True) -> Iterator[Iterator[Any]]:
    """Yield an iterator over the results of joblib's delayed `calls`. An exception in the block stops the workers."""
    results = _iterate_results(calls, n_jobs, is_ordered)
    try:
        yield results
    except BaseException as error:
        results.throw(error)  # joblib stops its workers and re-raises the error.
    next(results, None)  # Exhaust the generator, so that joblib cleans up.
