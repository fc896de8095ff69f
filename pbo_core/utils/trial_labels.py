"""Short display labels for an optimizer's trials, whose names list float parameters at full precision."""

import re
from functools import cached_property

from pbo_core.utils.text import NameShortener, truncate_middle

UNSET_PARAMETER_TEXT = "(unset)"
_FLOAT_PATTERN = re.compile(r"(?<![^=,( ])-?\d+\.\d+(?:e[+-]?\d+)?(?![^,) ])")
"""A parameter value with a decimal point."""
_PRECISE_FLOAT_PATTERN = re.compile(r"(?<![^=,(\s])-?\d+\.0*[1-9]\d{4,}(?:e[+-]?\d+)?(?![^,)\s])")
"""A parameter value with at least five significant decimals."""
_TRIAL_NUMBER_PATTERN = re.compile(r"(?:^|, )(?:trial|trial_number|number|epoch)=(\d+)(?=,|$)", re.IGNORECASE)
_MIN_FLOAT_PARAMETERS = 6
"""With this many float parameters, a name is too long to read at any precision."""


def format_parameter_value(value: object) -> str:
    """Return the text of `value` in a candidate name.

    A memory address is replaced by the type name, because it would change the fingerprint on every run.
    """
    if isinstance(value, float):
        return f"{value:.12g}"
    text = " ".join(str(value).split())
    return str(getattr(value, "__name__", type(value).__name__ if " at 0x" in text else text))


def round_float_parameters(name: str) -> str:
    """Return `name` with each float parameter rounded to three significant digits, or to a whole number from 100."""

    def round_match(match: re.Match[str]) -> str:
        value = float(match[0])
        return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"

    return _FLOAT_PATTERN.sub(round_match, name)


def shorten_standalone_name(name: str, max_length: int = 300) -> str:
    """Return a display form of `name` where the other names, and so its trial number, are not available."""
    return truncate_middle(round_float_parameters(name) if _PRECISE_FLOAT_PATTERN.search(name) else name, max_length)


class CandidateLabeler(NameShortener):
    """A `NameShortener` that labels candidates with float parameters by number, as in "Trial 292 (a=0.948)"."""

    @cached_property
    def has_trial_labels(self) -> bool:
        return (
            len(_FLOAT_PATTERN.findall(self.names[-1])) >= _MIN_FLOAT_PARAMETERS
            or _PRECISE_FLOAT_PATTERN.search("\n".join(self.names)) is not None
        )

    @cached_property
    def _stated_trial_numbers(self) -> dict[str, str] | None:
        """The trial number that each name states, or None unless every name states a different one."""
        numbers = {name: match[1] for name in self.names if (match := _TRIAL_NUMBER_PATTERN.search(name))}
        return numbers if len(set(numbers.values())) == len(self.names) else None

    @property
    def is_numbered_by_position(self) -> bool:
        """Whether a label's number is the candidate's one-based position, which an optimizer's log may not match."""
        return self.has_trial_labels and self._stated_trial_numbers is None

    def get_label(self, name: str) -> str:
        """Return the trial label of `name` without its parameters, or `name` itself if it has no label."""
        if not self.has_trial_labels or name not in self._name_numbers:
            return name
        return f"Trial {(self._stated_trial_numbers or self._name_numbers)[name]}"

    def __call__(self, name: str, max_length: int = 60) -> str:
        """Return the trial label, followed by the rounded parameters if all of them fit in `max_length`."""
        if (label := self.get_label(name)) == name:
            return super().__call__(name, max_length)
        parameters = _TRIAL_NUMBER_PATTERN.sub("", name).removeprefix(", ") if self._stated_trial_numbers else name
        label_with_parameters = f"{label} ({round_float_parameters(parameters)})"
        return label_with_parameters if len(label_with_parameters) <= max_length else label
