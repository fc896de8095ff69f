"""The terms for results on a split's test rows, which are out-of-sample only if the search never saw those rows."""

from dataclasses import dataclass
from typing import Self

from pbo_core.reporting.text.formatting import capitalize_first
from pbo_core.study.study import Study

LEAK_CAVEAT = "The test data leaked, so this is too optimistic."


@dataclass(frozen=True)
class SplitTerms:
    """The wording of test results. Every chart, table and sentence about them takes its terms from here."""

    is_leaked: bool
    pbo_name: str = "PBO"
    """A nested study has two, which must not be confused."""

    @classmethod
    def from_study(cls, study: Study) -> Self:
        """Return the terms of the results that select among the matrix's columns: CSCV and the significance tests."""
        return cls(study.analysis.leak_reason is not None, "Matrix PBO" if study.analysis.is_nested else "PBO")

    @classmethod
    def for_curves(cls, study: Study) -> Self:
        """Return the terms of CPCV, walk-forward and the headline PBO, which nested searches keep out-of-sample."""
        return cls(study.analysis.curve_leak_reason is not None, "Nested PBO" if study.analysis.is_nested else "PBO")

    @classmethod
    def for_gates(cls, study: Study) -> Self:
        """Return the terms of the splits that the `method` setting names."""
        return cls.from_study(study) if study.spec.evaluation.method == "cscv" else cls.for_curves(study)

    @property
    def adjective(self) -> str:
        """The term before a noun, as in "out-of-sample rank"."""
        return "leaked test" if self.is_leaked else "out-of-sample"

    @property
    def adverb(self) -> str:
        """The term that modifies a verb, as in "it scores 1.2 out-of-sample"."""
        return "on leaked test data" if self.is_leaked else "out-of-sample"

    @property
    def heading(self) -> str:
        """`adjective`, to start a heading or a label."""
        return capitalize_first(self.adjective)

    @property
    def sentence_opener(self) -> str:
        """`adverb`, to start a sentence."""
        return capitalize_first(self.adverb)

    def reword_label(self, label: str) -> str:
        """Return one of the package's constant labels, such as a gate's, with `adjective`. Never pass user text."""
        return label.replace("out-of-sample", self.adjective)

    def select_note(self, note: str) -> str:
        """Return `note`, which interprets a test result, or `LEAK_CAVEAT` if a leak makes that interpretation false."""
        return LEAK_CAVEAT if self.is_leaked else note

    def append_caveat(self, note: str) -> str:
        """Return `note`, followed by `LEAK_CAVEAT` if the test rows leaked."""
        return f"{note} {LEAK_CAVEAT}".lstrip() if self.is_leaked else note
