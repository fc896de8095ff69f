"""The editor that sweeps a YAML strategy over a price file."""

from functools import partial

import streamlit as st

from pages.shell.compat.downloads import render_download_button
from pages.shell.compat.streamlit_internals import bind_widget, queue_action, render_uploader
from pages.shell.components.buttons import render_button
from pages.shell.components.widgets import render_error, render_html
from pages.shell.state.samples import SAMPLES, STRATEGY_EXAMPLES, read_sample_file, read_sample_text
from pages.shell.state.session import Session
from pages.shell.state.strategy_editor import StrategyEditor
from pbo_core.errors import InputError
from pbo_core.reporting.exports import export_matrix_csv
from pbo_core.reporting.tables.result_tables import DisplayTable
from pbo_core.study.spec import parse_strategy
from pbo_core.utils.files import make_file_stem
from pbo_core.utils.text import format_count, truncate_middle

INDICATOR_DESCRIPTIONS = {
    "SMA": "The simple moving average of the close.",
    "EMA": "The exponential moving average of the close.",
    "RSI": "The relative strength index, from 0 to 100.",
    "ROC": "The change in the close over the period, in percent.",
    "HIGHEST": "The highest close of the period before this bar.",
    "LOWEST": "The lowest close of the period before this bar.",
}
RULE_DESCRIPTIONS = {
    "above": "The value of left is greater than that of right.",
    "below": "The value of left is less than that of right.",
    "cross_above": "It is greater now, and was not on the previous bar.",
    "cross_below": "It is less now, and was not on the previous bar.",
    "after_bars": "The position has been held for the number in bars. It is only for exits.",
}


def _render_language_reference() -> None:
    indicator_note = (
        "Each indicator has an id, a kind and a period. To try several values of a period, a level or a number of "
        "bars, write { sweep: [10, 20] } or { sweep: { from: 10, to: 50, step: 10 } }."
    )
    rule_note = (
        "Each of left and right is an indicator's id, close or a number. Combine rules in a list under all or any. "
        "The strategy's side is long, short or long_short, and cost_bps is its cost in basis points."
    )
    left, right = st.columns(2, gap="medium")
    with left:
        rows = list(INDICATOR_DESCRIPTIONS.items())
        render_html("table", DisplayTable(("Indicator kind", "Value"), rows, "cl", indicator_note))
    with right:
        rows = list(RULE_DESCRIPTIONS.items())
        render_html("table", DisplayTable(("Rule type", "When it is true"), rows, "cl", rule_note))


def _render_example_buttons(session: Session) -> None:
    editor, undo_text = session.editor, session.editor.state.replaced_text
    render_html("caption", "Start from an example")
    with st.container(horizontal=True, gap="xsmall"):
        for name, filename in STRATEGY_EXAMPLES.items():
            render_button(name, on_click=editor.replace_text, args=(read_sample_text(filename),))
    if undo_text not in (None, editor.text):
        render_button(
            "Restore my text",
            on_click=editor.replace_text,
            args=(undo_text,),
            icon=":material/undo:",
            type="tertiary",
        )


def _render_sweep_status(editor: StrategyEditor) -> None:
    if not editor.prices:
        render_button(
            "Or use the EUR/USD sample's prices",
            on_click=lambda: editor.update_state(prices=(read_sample_file(SAMPLES[0].filename),)),
            type="tertiary",
        )
    try:
        combination_count = parse_strategy(editor.text)[0].combination_count
    except InputError as error:
        render_error("Not ready.", str(error))
    else:
        prices_text = f"over {truncate_middle(editor.prices[0].name, 40)}" if editor.prices else "and no prices yet"
        render_html("text", f"{format_count(combination_count, 'combination')} {prices_text}.")


def _run_sweep(session: Session) -> None:
    session.editor.run_sweep()
    if not (session.imports.pending or session.message):
        st.switch_page("app.py")


def render_strategy_editor(session: Session) -> None:
    study, editor = session.study, session.editor
    left, right = st.columns([5, 2], gap="medium")
    with left:
        bind_widget(
            st.text_area,
            "Strategy (YAML)",
            "strategy",
            editor.text,
            lambda text: editor.update_state(text=text),
            height=340,
        )
    with right:
        _render_example_buttons(session)
        render_uploader(
            "Prices",
            "prices",
            editor.set_prices,
            help="A date and a close, alone or among other columns.",
        )
        _render_sweep_status(editor)
        run_sweep = session.view.bind_action(partial(_run_sweep, session))
        render_button(
            "Run the sweep",
            partial(queue_action, "Running the sweep", run_sweep),
            type="primary",
            help="On the open sweep's prices, it starts a new round.",
        )
        if study.returns.sweep:
            render_download_button(
                "The open sweep's matrix (CSV)",
                f"{make_file_stem(study.name)}-matrix.csv",
                lambda: export_matrix_csv(study.returns),
            )
    _render_language_reference()
