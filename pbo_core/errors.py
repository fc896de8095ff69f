"""The exceptions raised for unusable data or settings.

A message states the cause, its location and the remedy, and writes each option name in `backticks`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

COLUMN_MAPPING_OPTIONS = ("layout", "date_column", "column", "cost_columns", "cash_flows", "candidate_column")
"""The read options that assign roles to a table's columns."""


@dataclass(frozen=True)
class TablePreview:
    """The first rows of a table, as unparsed text."""

    columns: tuple[str, ...]
    """Unique column names, in the form that `date_column`, `column` and `cost_columns` accept."""
    rows: tuple[tuple[str, ...], ...]
    first_row_number: int
    """The row number of the first data row in the source file."""

    def __str__(self) -> str:
        return "\n".join(f"  {', '.join(row)[:200]}" for row in (self.columns, *self.rows[:3]))


class InputError(ValueError):
    """Invalid data or an invalid setting. The message gives the cause and the remedy."""

    preview: TablePreview | None = None
    """The table being read, if its cells were parsed before the error."""
    sheet_names: tuple[str, ...] = ()

    def prefix_message(self, subject: str) -> Self:
        """Prefix the message in place with `subject`, such as a file name, and return this error."""
        self.args = (f"{subject}: {self.args[0]}",)
        return self


class NotComputableError(InputError):
    """A result that the data cannot support. A study omits that result and computes the others."""


@dataclass(frozen=True)
class ReadOptionChoice:
    """One way to resolve ambiguous input, with its consequence (such as "keeps 750 of 754 rows")."""

    value: str
    label: str
    consequence: str = ""
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The read options to set. `AmbiguousInputError` defaults them to its own `option` set to `value`."""


class AmbiguousInputError(InputError):
    """Data with several valid interpretations. Setting the `options` of one of `answers` selects one."""

    def __init__(self, question: str, option: str, answers: Sequence[ReadOptionChoice]) -> None:
        super().__init__(question)
        self.option = option
        self.answers = tuple(replace(choice, options=choice.options or {option: choice.value}) for choice in answers)

    @property
    def question(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        single_option_choices = [choice for choice in self.answers if choice.options == {self.option: choice.value}]
        message = self.question
        if single_option_choices:
            values = "; ".join(f"{choice.value} ({_describe_choice(choice)})" for choice in single_option_choices)
            message += f" Set {self.option} (--{self.option.replace('_', '-')}) to one of: {values}."
        if other_choices := [choice for choice in self.answers if choice not in single_option_choices]:
            assignments = "; or ".join(
                f"{_format_assignments(choice)} ({_describe_choice(choice)})" for choice in other_choices
            )
            message += f" {'Or set' if single_option_choices else 'Set'} {assignments}."
        if self.preview and self.option in COLUMN_MAPPING_OPTIONS:
            message += f"\nThe table begins:\n{self.preview}"
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.question, self.option, self.answers), vars(self)


def _describe_choice(choice: ReadOptionChoice) -> str:
    return ", ".join(filter(None, (choice.label, choice.consequence)))


def _format_assignments(choice: ReadOptionChoice) -> str:
    """Return `choice.options` as comma-separated phrases of the form "date_column (--date-column) to Exit"."""
    return ", ".join(
        f"{name} (--{name.replace('_', '-')}) to {' and '.join(value) if isinstance(value, tuple) else value}"
        for name, value in choice.options.items()
    )
