"""The implementation of `Study.show`, which needs the layers above this one. Registering it imports no library."""

from collections.abc import Callable

lazy from pbo_core.study.study import Study

show_in_dashboard: Callable[[Study, bool], str]


def register_dashboard(show_study: Callable[[Study, bool], str]) -> None:
    global show_in_dashboard
    show_in_dashboard = show_study
