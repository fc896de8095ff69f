"""The form for read options, of the active study or of a pending import."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from pages.shell.compat.streamlit_internals import bind_widget, render_uploader
from pages.shell.components.widgets import render_html, render_pagination
from pages.shell.state.import_workflow import SeriesRole
from pbo_core.config.settings import BUY_AND_HOLD, MAX_HEADER_ROWS, NO_COLUMN, ReadOptions, get_field_choices
from pbo_core.errors import COLUMN_MAPPING_OPTIONS, InputError, TablePreview
from pbo_core.io import Upload
from pbo_core.reporting.tables import result_tables
from pbo_core.reporting.text.setting_labels import format_setting_value
from pbo_core.returns import Returns
from pbo_core.study.data_source import COLUMN_LIST_OPTIONS, DataSource
from pbo_core.utils.text import format_list

_MAX_LISTED_COLUMNS = 2_000
_TOTALS_PER_PAGE, _MAX_UNSCROLLED_TOTALS = 200, 6
_AUTOMATIC_LABEL = "Automatic"
_DATE_INPUT_OPTIONS = {"min_value": dt.date(1700, 1, 1), "max_value": dt.date(2200, 1, 1), "format": "YYYY-MM-DD"}
_NUMBER_INPUT_OPTIONS = {"min_value": 0.0, "format": "%.10g", "clearable": True}


@dataclass(frozen=True)
class ReadOptionsForm:
    source: DataSource
    returns: Returns | None
    """The parsed matrix, or None if `source` could not be read."""
    on_change: Callable[..., None]
    """The callback that receives a changed option as a keyword argument."""
    on_series_upload: Callable[[SeriesRole, Sequence[Upload]], None]
    key_prefix: str = "read"
    error: InputError | None = None
    fallback_preview: TablePreview | None = None
    """The preview from an earlier attempt, used if the last attempt produced none."""

    @property
    def stored_benchmark_name(self) -> str | None:
        """The name of the benchmark in an uploaded study file."""
        benchmark = self.source.stored_study.returns.benchmark if self.source.stored_study else None
        return None if benchmark is None else str(benchmark.name)

    @property
    def has_prices(self) -> bool:
        return self.source.strategy is not None or (self.returns is not None and self.returns.buy_and_hold is not None)

    def _list_column_names(self) -> tuple[list[str], bool]:
        """Return the column names to offer, and whether the list is truncated, so that others must be typed."""
        table, candidate_names = self.source.cached_table, self.returns.names if self.returns else ()
        names = table.names if table else (*candidate_names, *self.source.options.exclude)
        half = _MAX_LISTED_COLUMNS // 2
        return list(dict.fromkeys([*names[:half], *names[-half:]])), len(names) > _MAX_LISTED_COLUMNS

    def _render_option(self, widget: Callable[..., Any], name: str, unset_value: Any = None, **options: Any) -> None:
        """Render `widget` for the option `name`. It is disabled if a study file's matrix was read with that option."""
        field, value = ReadOptions.model_fields[name], getattr(self.source.merged_options, name)
        options["disabled"] = options.get("disabled", False) or name in self.source.stored_options.explicit_values
        options.setdefault("help", field.description)
        widget_value = list(value) if isinstance(value, tuple) else unset_value if value is None else value

        def handle_change(new_value: Any) -> None:
            # 0 is a valid `header_rows`. For every other option, a falsy value means unset.
            self.on_change(**{name: new_value if name == "header_rows" else new_value or None})

        bind_widget(widget, field.title or name, f"{self.key_prefix}_{name}", widget_value, handle_change, **options)

    def _render_select(
        self,
        name: str,
        choices: Sequence[Any],
        unset_label: str = _AUTOMATIC_LABEL,
        format_choice: Callable[[Any], str] = str,
        **options: Any,
    ) -> None:
        """Render a select box with "unset" as a choice, since the Escape key would empty a clearable box."""
        current_value = getattr(self.source.merged_options, name)
        values = list(dict.fromkeys(["", *choices, "" if current_value is None else current_value]))
        self._render_option(
            st.selectbox,
            name,
            "",
            options=values,
            format_func=lambda value: format_choice(value) or unset_label,
            **options,
        )

    def _render_enum_select(self, name: str, choices_field: str | None = None, **options: Any) -> None:
        """Render a select box over the declared choices of `choices_field`, by default `name`."""
        choices = get_field_choices(ReadOptions.model_fields[choices_field or name])
        self._render_select(name, choices, format_choice=format_setting_value, **options)

    def _render_multiselect(self, name: str, choices: Sequence[str], **options: Any) -> None:
        values = list(dict.fromkeys([*choices, *getattr(self.source.merged_options, name)]))
        self._render_option(st.multiselect, name, options=values, **options)

    def _render_series_uploader(self, role: SeriesRole, label: str, is_disabled: bool) -> None:
        with st.popover("File", disabled=is_disabled, key=f"{self.key_prefix}_{role}_popover"):
            render_uploader(label, f"{self.key_prefix}_file_{role}", partial(self.on_series_upload, role))

    def render_benchmark_control(self) -> None:
        with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", wrap=False):
            self._render_benchmark_select()
            is_stored = self.stored_benchmark_name is not None
            self._render_series_uploader("benchmark", "A benchmark's returns or prices", is_stored)

    def render_factors_control(self) -> None:
        column_names, is_truncated = self._list_column_names()
        stored_factors = self.source.stored_study.returns.factors if self.source.stored_study else None
        is_stored = stored_factors is not None
        with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", wrap=False):
            self._render_multiselect(
                "factors",
                column_names,
                placeholder="None" if stored_factors is None else format_list(stored_factors.columns),
                accept_new_options=is_truncated,
                disabled=is_stored,
            )
            self._render_series_uploader("factors", "Factor returns, such as Kenneth French's files", is_stored)

    def _render_benchmark_select(self) -> None:
        column_names, is_truncated = self._list_column_names()
        self._render_select(
            "benchmark",
            [BUY_AND_HOLD, *column_names] if self.has_prices else column_names,
            self.stored_benchmark_name or "None",
            lambda name: "Buy-and-hold" if name == BUY_AND_HOLD else name,
            accept_new_options=is_truncated,
            disabled=self.stored_benchmark_name is not None,
            help="What profit is measured against. It is not a candidate. Use total returns, with dividends.",
        )

    def render_all_options(self) -> None:
        """Render every read option except the benchmark and factors, with each candidate's totals as a check."""
        if self.source.stored_study is None:
            self._render_column_mapping()
        if self.returns and not self.source.strategy:
            self._render_totals(self.returns)
        self._render_format_options()
        self._render_row_options()
        self._render_column_roles()
        self._render_market_options()

    def _render_totals(self, returns: Returns) -> None:
        table_slot = st.container(height=240) if returns.candidate_count > _MAX_UNSCROLLED_TOTALS else st.container()
        columns = render_pagination(returns.candidate_count, _TOTALS_PER_PAGE, key=f"{self.key_prefix}_totals_page")
        with table_slot:
            render_html("table", result_tables.build_totals_table(returns, columns))

    def _render_column_mapping(self) -> None:
        """Render the file's first rows, and the controls that map its columns to date, result and costs."""
        outcome = self.error or self.source.cached_table
        sheet_names, preview = (outcome.sheet_names, outcome.preview) if outcome else ((), None)
        if len(sheet_names) > 1:
            self._render_select("sheet", sheet_names, "The first with numbers", width=300)
        preview = preview or self.fallback_preview
        has_mapping = self.source.options.explicit_values.keys() & {"header_rows", *COLUMN_MAPPING_OPTIONS}
        if preview is None and not has_mapping:
            return
        column_names = list(preview.columns) if preview else []
        if preview and self.source.options.end is None:  # The first rows may be the newest, and so in the holdout.
            row_numbers = pd.RangeIndex(preview.first_row_number, preview.first_row_number + len(preview.rows))
            frame = pd.DataFrame(list(preview.rows), row_numbers, column_names)
            st.dataframe(frame, height=38 + 28 * min(len(frame), 5), row_height=28)
        date_slot, result_slot, cost_slot, layout_slot, header_slot = st.columns([3, 4, 4, 3, 3])
        with date_slot:
            self._render_select("date_column", [NO_COLUMN, *column_names])
        with result_slot:
            self._render_multiselect("column", column_names, placeholder=_AUTOMATIC_LABEL)
        with cost_slot:
            self._render_multiselect("cost_columns", column_names, placeholder=_AUTOMATIC_LABEL)
        with layout_slot:
            self._render_enum_select("layout")
        with header_slot:
            self._render_option(
                st.number_input,
                "header_rows",
                min_value=0,
                max_value=MAX_HEADER_ROWS,
                placeholder=_AUTOMATIC_LABEL,
                clearable=True,
            )
        candidate_slot, cash_flow_slot, _ = st.columns([4, 4, 9])
        with candidate_slot:
            self._render_select("candidate_column", [NO_COLUMN, *column_names])
        with cash_flow_slot:
            self._render_multiselect("cash_flows", [NO_COLUMN, *column_names], placeholder=_AUTOMATIC_LABEL)

    def _render_format_options(self) -> None:
        source = self.source
        for slot, name in zip(
            st.columns(5), ("kind", "missing", "level_restart", "date_order", "decimal"), strict=True
        ):
            with slot:
                self._render_enum_select(
                    name,
                    unset_label="Ask" if name == "missing" else _AUTOMATIC_LABEL,
                    disabled=source.stored_study is not None or (name == "kind" and source.strategy is not None),
                )

    def _render_row_options(self) -> None:
        returns = self.returns
        frequency_slot, capital_slot, *date_slots = st.columns(4)
        with frequency_slot:
            placeholder = f"{returns.periods_per_year:g}" if returns else "From the dates"
            self._render_option(
                st.number_input, "periods_per_year", step=1.0, placeholder=placeholder, **_NUMBER_INPUT_OPTIONS
            )
        with capital_slot:
            uses_capital = bool(returns is None or returns.unit == "pnl" or self.source.options.capital)
            self._render_option(
                st.number_input,
                "capital",
                step=1000.0,
                placeholder="None" if uses_capital else "Not needed",
                disabled=not uses_capital,
                **_NUMBER_INPUT_OPTIONS,
            )
        is_undated = bool(returns and not returns.is_dated)
        for slot, name in zip(date_slots, ("start", "end"), strict=True):
            with slot:
                self._render_option(st.date_input, name, disabled=is_undated, clearable=True, **_DATE_INPUT_OPTIONS)

    def _render_market_options(self) -> None:
        table, panel = self.source.cached_table, self.returns and self.returns.market_panel
        parameters = self.returns.parameters if self.returns else table.parameters if table else None
        names = ["market"] if self.source.strategy else [] if parameters is None else list(map(str, parameters))
        with st.container(horizontal=True):
            self._render_select("market_parameter", names, "None", accept_new_options=True, width=300)
            if panel:
                self._render_enum_select("market_weights", unset_label="The default", width=300)

    def _render_column_roles(self) -> None:
        column_names, is_truncated = self._list_column_names()
        risk_free_slot, *list_slots = st.columns([4, 3, 3, 3])
        with risk_free_slot, st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", wrap=False):
            self._render_select("risk_free", column_names, "None, or type a rate", accept_new_options=True)
            is_stored = "risk_free" in self.source.stored_options.explicit_values
            self._render_series_uploader("risk_free", "Risk-free yields, returns or prices", is_stored)
        for slot, name in zip(list_slots, COLUMN_LIST_OPTIONS, strict=True):
            with slot:
                self._render_multiselect(name, column_names, placeholder="No column", accept_new_options=is_truncated)
        if self.source.benchmark is not None:
            self._render_enum_select("benchmark_kind", "kind", width=300)
        if self.source.factors:
            self._render_enum_select("factors_kind", "kind", width=300)
        if isinstance(self.source.options.risk_free, str):
            self._render_enum_select("risk_free_kind", width=300)
        self._render_option(st.toggle, "set_aside")
