"""The controls for study settings. Labels, help text and choices come from the settings' field definitions."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import streamlit as st

from pages.shell.compat.streamlit_internals import bind_widget
from pages.shell.components.buttons import render_button
from pages.shell.components.widgets import escape_markdown, get_view_state, render_section
from pages.shell.state.session_manager import get_session
from pbo_core.config.settings import (
    DESIGN_SETTINGS,
    MAX_BLOCKS,
    OBJECTIVES,
    Settings,
    get_field_choices,
    substitute_setting_titles,
)
from pbo_core.engine.design_builders import build_cpcv_blocks, build_cscv_blocks, build_walk_forward_windows
from pbo_core.engine.nested import FIXED_SETTING_NAMES
from pbo_core.engine.objectives import validate_metric_inputs
from pbo_core.errors import InputError
from pbo_core.reporting.text.glossary import get_definition
from pbo_core.reporting.text.nested import FIXED_SETTING_HELP
from pbo_core.reporting.text.setting_labels import format_setting_value
from pbo_core.returns import Returns
from pbo_core.study.spec import SPEC_FIELDS, get_setting_title
from pbo_core.study.study import Study
from pbo_core.utils.text import format_list

type ChangeCallback = Callable[[Any], None]
type Validator = Callable[[Returns, Settings], object]

BLOCK_COUNTS = range(2, MAX_BLOCKS + 1, 2)
_GROUP_COUNTS = range(2, 25)
_EMBARGO_PERCENTAGES = (0.0, 0.1, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0)
_DECAY_FRACTIONS = (0.0, 0.1, 0.25, 0.4, 0.5, 0.75, 1.0)
_NO_ALIGNMENT = "nothing"


class ValidChoices(NamedTuple):
    values: list[Any]
    note: str = ""
    """The Markdown that names the invalid values and says why they are not offered."""


def render_setting(
    widget: Callable[..., Any],
    name: str,
    value: Any,
    on_change: ChangeCallback | None = None,
    note: str = "",
    **options: Any,
) -> None:
    """Render `widget` for the setting `name`. A new value goes to `on_change`, or by default to the active study.

    `note` is appended to the help text.
    """

    def handle_change(new_value: Any) -> None:
        # If the setting belongs to one design only, the Design page switches to that design.
        if len(designs := [design for design in ("CSCV", "CPCV") if name in DESIGN_SETTINGS[design]]) == 1:
            get_view_state()["design"] = designs[0]
        if on_change:
            on_change(new_value)
        else:
            get_session().change_settings(**{name: new_value})
        # The notice is at the top of the page, which may be scrolled out of view.
        if (message := get_session().message) and message.tone == "bad":
            st.toast(escape_markdown(f"{message.heading} {substitute_setting_titles(message.text)}"), duration="long")

    help_text = f"{SPEC_FIELDS[name].description} {note}".rstrip()
    if name in FIXED_SETTING_NAMES and get_session().study.analysis.is_nested:
        help_text, options["disabled"] = f"{help_text} {FIXED_SETTING_HELP}", True
    bind_widget(
        widget, get_setting_title(name), options.pop("key", name), value, handle_change, help=help_text, **options
    )


def render_setting_select(
    name: str, value: Any, choices: ValidChoices | None = None, on_change: ChangeCallback | None = None
) -> None:
    options, note = choices or ValidChoices(get_field_choices(SPEC_FIELDS[name]))
    render_setting(st.selectbox, name, value, on_change, note, options=options, format_func=format_setting_value)


def _render_setting_slider(
    name: str,
    value: Any,
    choices: ValidChoices,
    on_change: ChangeCallback | None = None,
    format_value: Callable[[float], str] = "{:g}".format,
) -> None:
    """Render a slider over `choices` and `value`, or a disabled box if `value` is the only one."""
    options, note = sorted({*choices.values, value}), choices.note
    if len(options) > 1:
        render_setting(st.select_slider, name, value, on_change, note, options=options, format_func=format_value)
    else:
        st.selectbox(get_setting_title(name), options, disabled=True, help=f"No other value fits this data. {note}")


def filter_valid_values(
    study: Study, name: str, validate: Validator, values: Iterable[Any] | None = None, **other_settings: Any
) -> ValidChoices:
    """Return the `values` of setting `name`, by default its choices, for which `validate` raises no `InputError`."""
    valid_values, reasons = [], {}
    for value in get_field_choices(SPEC_FIELDS[name]) if values is None else values:
        try:
            validate(study.returns, study.settings.with_changes(**{name: value}, **other_settings))
        except InputError as error:
            reasons[value] = str(error)
        else:
            valid_values.append(value)
    if not reasons:
        return ValidChoices(valid_values)
    # Each named choice can fail for its own reason, whereas the numbers beyond a limit all fail like the first.
    is_named = isinstance(next(iter(reasons)), str)
    labels = format_list(format_setting_value(value) if is_named else f"{value:g}" for value in reasons)
    explanation = " ".join(list(dict.fromkeys(reasons.values()))[: None if is_named else 1])
    return ValidChoices(
        valid_values, escape_markdown(substitute_setting_titles(f"Not offered: {labels}. {explanation}"))
    )


def _render_embargo_slider(study: Study, name: str, validate: Validator) -> None:
    percentages = filter_valid_values(study, name, validate, _EMBARGO_PERCENTAGES)
    _render_setting_slider(name, getattr(study.settings, name), percentages)


def _set_group_count(group_count: int) -> None:
    """Set `n_groups`, and reset `k_test` if the two are incompatible."""
    session = get_session()
    session.change_settings(n_groups=group_count)
    if session.message:
        session.change_settings(n_groups=group_count, k_test=None)


def _render_cpcv_controls(study: Study) -> None:
    if (groups := study.analysis.cpcv_groups) is None:
        return
    render_group_heading("CPCV", get_definition("CPCV"))
    group_count = groups.block_count
    left, right = st.columns(2)
    with left:
        counts = filter_valid_values(study, "n_groups", build_cpcv_blocks, _GROUP_COUNTS, k_test=None)
        _render_setting_slider("n_groups", group_count, counts, _set_group_count)
    with right:
        counts = filter_valid_values(study, "k_test", build_cpcv_blocks, range(1, group_count), n_groups=group_count)
        _render_setting_slider(
            "k_test",
            groups.k_test,
            counts,
            lambda k_test: get_session().change_settings(n_groups=group_count, k_test=k_test),
        )
    _render_embargo_slider(study, "embargo_pct", build_cpcv_blocks)


def _set_label_horizon(horizon: int) -> None:
    """Set `label_horizon_bars`, unless `horizon` would make CPCV or walk-forward unavailable."""
    session = get_session()
    with session.capture_errors():
        current = session.study.analysis
        settings = current.settings.with_changes(label_horizon_bars=horizon)
        if current.cpcv_groups:
            build_cpcv_blocks(current.returns, settings)
        if current.windows:
            build_walk_forward_windows(current.returns, settings)
        session.change_settings(label_horizon_bars=horizon)


def _validate_objective(returns: Returns, settings: Settings) -> None:
    validate_metric_inputs(returns, settings.objective)
    build_cscv_blocks(returns, settings)


def render_group_heading(heading: str, help_text: str) -> None:
    st.markdown(f"**{heading}**", help=help_text, width="content")


def _render_cscv_controls(study: Study) -> None:
    render_group_heading("CSCV", get_definition("CSCV"))
    left, right = st.columns(2)
    with left:
        block_counts = filter_valid_values(study, "n_blocks", build_cscv_blocks, BLOCK_COUNTS)
        _render_setting_slider("n_blocks", study.analysis.blocks.block_count, block_counts)
    with right:
        _render_embargo_slider(study, "cscv_embargo_pct", build_cscv_blocks)


def _render_tie_controls(study: Study) -> None:
    render_group_heading("Ties", "These settings apply to CSCV, CPCV and walk-forward.")
    render_setting_select("selection_tie", study.settings.selection_tie)
    for column, name in zip(st.columns(2), ("rank_tie", "median_rule"), strict=True):
        with column:
            render_setting_select(name, getattr(study.settings, name))


def _render_advanced_controls(study: Study) -> None:
    settings = study.settings
    render_setting_select("remainder", settings.remainder)
    if study.returns.is_dated:
        units = filter_valid_values(study, "align", build_cscv_blocks, n_blocks=study.analysis.blocks.block_count)
        render_setting_select(
            "align",
            settings.align or _NO_ALIGNMENT,
            ValidChoices([_NO_ALIGNMENT, *units.values], units.note),
            lambda unit: get_session().change_settings(align=None if unit == _NO_ALIGNMENT else unit),
        )
    render_setting(st.number_input, "noise_draws", settings.noise_draws, step=100)
    _render_seed_and_reset(study)


def _render_seed_and_reset(study: Study) -> None:
    render_setting(st.number_input, "seed", study.settings.seed, min_value=0)
    render_button(
        "Reset the validation settings",
        on_click=lambda: get_session().reset_design(),
        disabled=study.analysis.is_nested,
    )


def render_design_controls(study: Study) -> None:
    if study.analysis.is_single_backtest:
        return
    _render_cscv_controls(study)
    _render_cpcv_controls(study)
    _render_tie_controls(study)
    render_group_heading("Scoring and purging", "These settings apply to CSCV, CPCV and walk-forward.")
    left, right = st.columns(2)
    with left:
        objectives = filter_valid_values(study, "objective", _validate_objective, OBJECTIVES)
        render_setting_select("objective", study.settings.objective, objectives)
    with right:
        horizon = study.analysis.blocks.horizon
        render_setting(st.number_input, "label_horizon_bars", horizon, _set_label_horizon, min_value=0)


def render_more_settings(study: Study) -> None:
    render_body = _render_seed_and_reset if study.analysis.is_single_backtest else _render_advanced_controls
    render_section("More settings", render_body, study)


def render_decay_slider(study: Study) -> None:
    _render_setting_slider(
        "decay",
        study.settings.decay,
        ValidChoices(list(_DECAY_FRACTIONS)),
        format_value=lambda decay: f"{100 * decay:g}%",
    )


def render_trials_control(study: Study) -> None:
    candidate_count, trial_count = study.returns.candidate_count, study.analysis.known_trial_count
    placeholder = f"{trial_count:,} {'seen so far' if trial_count > candidate_count else 'uploaded'}"
    render_setting(
        st.number_input,
        "n_trials",
        study.settings.n_trials,
        min_value=1,
        placeholder="Not stated"
        if study.analysis.is_single_backtest and trial_count == candidate_count
        else placeholder,
        clearable=True,
    )
