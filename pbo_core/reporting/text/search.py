"""Sentences on how the trials were chosen, and on what the verdict assumes about them."""

from pbo_core.diagnostics.significance.search import Search
from pbo_core.reporting.text.formatting import capitalize_first, format_number
from pbo_core.reporting.text.nested import describe_nested_searches
from pbo_core.study.study import Study

ADAPTIVE_SEARCH_REMEDY = (
    "A valid test needs a holdout that the optimizer never saw, or a nested search, which reruns the optimizer "
    "inside each split (in Python, pbo.optimize)."
)


def _describe_detection(search: Search) -> str:
    """Return the evidence for `search.detected_kind`, as a clause."""
    if search.optimizer:
        return f"the trials come from {search.optimizer}"
    if search.crowding_z is None:
        return "the parameters form a grid" if search.source == "grid" else "nothing in the data shows an optimizer"
    if search.pattern == "lattice":
        return "the trials are spaced like a grid over a few parameters"
    if search.pattern == "similar_subset":
        return "some trials are missing and the best ones resemble each other, as an optimizer's do"
    if search.detected_kind == "fixed":
        return "the trials do not crowd around the best scores"
    return (
        "the trials crowd around the best scores, as an optimizer's do "
        f"({format_number(search.crowding_z, 1)} standard errors more than chance)"
    )


def describe_search(search: Search) -> str:
    """Return the kind of search and how that is known, including any evidence against a declared kind."""
    kind = capitalize_first(search.kind)
    if search.source == "inferred" and search.kind == "fixed" and search.crowding_z is None:
        return "Assumed to be fixed: the data cannot show whether an optimizer chose the trials."
    if search.source != "declared":
        return f"{kind}, inferred because {_describe_detection(search)}."
    if search.kind == "fixed" and search.detected_kind == "adaptive":
        return f"{kind}, as declared, although {_describe_detection(search)}."
    return f"{kind}, as declared."


def describe_study_search(study: Study) -> str:
    """Return the nested searches of `study` if it has any, and otherwise its kind of search."""
    return describe_nested_searches(study) or describe_search(study.search)


def describe_leak(study: Study) -> str:
    """Return why the verdict's test results are not out-of-sample and what would settle it, or "" without a leak."""
    if (reason := study.analysis.curve_leak_reason) is None:
        return ""
    return reason if study.analysis.is_fitted else f"{reason} {ADAPTIVE_SEARCH_REMEDY}"


def describe_matrix_leak(study: Study) -> str:
    """Return why CSCV and the significance tests are not out-of-sample, or "" without a leak."""
    if study.analysis.is_nested:
        return f"{study.analysis.leak_reason} The verdict rests on those searches."
    return describe_leak(study)


def describe_assumptions(study: Study) -> str:
    """Return the unstated facts on which a good answer rests, or "" if there are none."""
    clauses = {
        "fixed_search": "the trials were fixed in advance, not chosen by an optimizer",
        "no_missing_trials": f"only {study.analysis.n_trials:,} trials were run",
    }
    assumed = ", and that ".join(clauses[assumption] for assumption in study.verdict.assumptions)
    return assumed and f"The verdict assumes that {assumed}."
