"""Decorators that compile numerical kernels with numba."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, cast

import numba
from numba.core import event


def compile_kernel[**P, R](function: Callable[P, R], variant: str = "") -> Callable[P, R]:
    """Return `function` as a kernel that compiles on its first call and is cached on disk.

    Kernels release the GIL so that `parallel_map` can run them on threads. numba's `parallel=True` is unsafe in a
    server: without OpenMP, two concurrent callers abort the process. Closures over different constants each need a
    distinct `variant`, or they would share one cache file.
    """
    function.__qualname__ += variant
    try:
        return cast(
            Callable[P, R], numba.njit(function, cache=True, nogil=True, no_cfunc_wrapper=True, error_model="numpy")
        )
    except RuntimeError:  # No cache directory is writable.
        return cast(Callable[P, R], numba.njit(function, nogil=True, no_cfunc_wrapper=True, error_model="numpy"))


def compile_inline[**P, R](function: Callable[P, R], **options: Any) -> Callable[P, R]:
    """Return `function` as a helper that is inlined into the kernels that call it.

    Define the helper in the same file as those kernels: numba invalidates its cache only when that file changes.
    """
    return cast(
        Callable[P, R],
        numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(
            function
        ),
    )


def has_disk_cache(kernel: Callable[..., object]) -> bool:
    """Return whether `kernel`, a result of `compile_kernel`, found a writable cache directory."""
    return cast(Any, kernel).stats.cache_path is not None


class _CompilationListener(event.Listener):  # type: ignore[misc]
    def __init__(self, callback: Callable[[], object]) -> None:
        self.callback = callback

    def on_start(self, _event: object) -> None:
        self.callback()

    def on_end(self, _event: object) -> None:
        """Do nothing; `Listener` declares this method abstract."""


def observe_compilation(callback: Callable[[], object]) -> AbstractContextManager[object]:
    """Return a context in which `callback` is called before any thread compiles a function that is not cached."""
    return cast(AbstractContextManager[object], event.install_listener("numba:compile", _CompilationListener(callback)))
