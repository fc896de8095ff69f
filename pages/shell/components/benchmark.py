"""The sidebar controls for the benchmark, the factors and the basis of profit."""

from pages.shell.components.buttons import render_button
from pages.shell.components.controls import filter_valid_values, render_setting_select
from pages.shell.components.read_options import ReadOptionsForm
from pages.shell.state.session import Session
from pbo_core.config.settings import BUY_AND_HOLD
from pbo_core.diagnostics.basis import resolve_basis


def render_benchmark_controls(session: Session) -> None:
    study = session.study
    form = ReadOptionsForm(
        session.source, study.returns, session.imports.correct_read_options, session.imports.set_series
    )
    form.render_benchmark_control()
    form.render_factors_control()
    if study.returns.benchmark is not None or study.returns.factors is not None:
        bases = filter_valid_values(study, "basis", lambda returns, settings: resolve_basis(returns, settings.basis))
        render_setting_select("basis", study.analysis.basis_name, bases)
    if study.returns.benchmark is None and form.has_prices:
        render_button(
            "Compare with buy-and-hold",
            on_click=lambda: session.imports.correct_read_options(benchmark=BUY_AND_HOLD),
            type="tertiary",
            icon=":material/compare_arrows:",
        )
