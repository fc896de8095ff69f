"""The definition of each technical term, shared by the report, the dashboard and docs/glossary.md.

Regenerate that page with `python -m pbo_core.reporting.text.glossary > docs/glossary.md`.
"""

from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.study.study import Study

GLOSSARY = {
    "90% range": "The middle 90% of an estimate's possible values, written “90%: low to high”.",
    "Adjusted p-value": "How often a search of this size with no skill produces a record as strong as the selected "
    "strategy's. Romano and Wolf's step-down test adjusts it for the number of candidates and their correlation. One "
    "backtest uses Sidak's correction.",
    "Alpha": "The return that is left after subtracting the part that follows the benchmark or the factors (the beta).",
    "Bar": "One period of the history. It is called a day, a week or a month when the dates show that frequency.",
    "Break-even trials": "The smallest number of independent trials with no skill whose best would look as good as the "
    "backtest more than 5% of the time.",
    "CAGR": "The compound annual growth rate.",
    "Candidate": "One trial whose returns are in the data: a set of trading rules or parameters.",
    "CPCV": "Combinatorial purged cross-validation. The history is cut into groups. Every combination of a few groups "
    "is tested in turn, with the candidate that was best on the rest. A test curve joins groups that may lie apart, "
    "so its drawdown can be smaller or larger than the whole history's.",
    "CSCV": "Combinatorially symmetric cross-validation. The history is cut into blocks. Every half of the blocks in "
    "turn chooses an in-sample winner, which is then ranked on the other half. Each such division is a split.",
    "Deflated Sharpe": "The confidence that a Sharpe ratio is above the highest that so many trials would show with no "
    "skill. It is a separate test from the adjusted p-value, and is not a forecast.",
    "Forecast": "The backtest Sharpe less selection bias, shrinkage and decay. Selection bias is what choosing the "
    "best of many trials adds to a backtest. Shrinkage moves weak evidence towards zero. Decay is the fraction of a "
    "profit that is assumed to fade.",
    "Frozen": "A frozen study's strategy, forecast and stop line can no longer change.",
    "Gate": "An acceptance criterion: a limit that one metric must meet for the study to pass.",
    "Holdout": "The end of the history, set aside so that it plays no part in the selection.",
    "In-sample, out-of-sample": "The part of the history on which a choice is made, and the rest, on which that choice "
    "is tested. One such division is a split.",
    "In-sample winner": "The candidate with the highest score on the in-sample part of one split.",
    "Leak": "Test data that influenced the candidates, as when an optimizer saw the whole history. Leaked test results "
    "are too optimistic.",
    "Logit": "The in-sample winner's test rank, on a scale where the median is zero and a negative value is below it.",
    "Maximum drawdown": "The largest fall from a peak to a later trough.",
    "Measured against": "What a return must exceed to count as a profit: cash, a benchmark or factors. Cash earns the "
    "risk-free rate if one is given, and otherwise nothing.",
    "Median volatility": "The median of the candidates' annualised volatilities.",
    "Model Confidence Set": "The candidates that are not significantly worse than the best.",
    "Nested search": "An optimizer that is run again on the in-sample part of each CPCV split and walk-forward window, "
    "so that its test results do not leak. The matrix holds the trials of its run on the whole history.",
    "Nested PBO": "The fraction of the nested searches whose in-sample winner ranks below the median of random trials. "
    "The matrix PBO comes from CSCV on the matrix, and is leaked.",
    "One-year drawdown, 97.5th percentile": "The maximum drawdown that 1 in 40 simulated paths exceeds within a year.",
    "p-value of PBO": "How often the same data, with every candidate's edge removed, gives a PBO this low. The range "
    "of those results is the PBO with no skill.",
    "Path": "A whole history of test results, joined from the test groups of several CPCV splits.",
    "PBO": "The probability of backtest overfitting: the fraction of the splits in which the in-sample winner ranks "
    "below the median on the test data. A random choice gives 50%.",
    "Probabilistic Sharpe": "The confidence that the true Sharpe ratio is above zero, with no allowance for a search.",
    "Probability of loss": "The fraction of the splits in which the in-sample winner loses on the test data. It "
    "describes this history, and is not the chance of a future loss.",
    "Purge, embargo": "In-sample bars that are dropped next to the test data, so that no trade spans both.",
    "Search": "How the trials were chosen. It is fixed if they were chosen in advance, as in a grid, and adaptive if "
    "an optimizer or a person chose later trials after seeing earlier scores.",
    "Selected strategy": "The candidate, or blend of candidates, that the selection method chooses on the whole "
    "history. The forecast and the profit verdict are about it.",
    "Selection method": "How the strategy is selected: the best candidate, the centre of the best plateau of "
    "parameters, a blend of the top few, or a blend of all.",
    "Simulated paths": "Possible sequences of future returns, resampled from the selected strategy's history and "
    "adjusted to its forecast.",
    "SPA": "Hansen's test of superior predictive ability. It tests whether any candidate earns more than the search "
    "explains.",
    "Stop line": "The cumulative live result at which to stop trading. About 5% of the simulated paths reach it in "
    "the first year.",
    "Trial": "One backtest that was run during the search, whether or not its returns are in the data.",
    "Validation settings": "The choices that define a test, such as the number of blocks and the objective. The audit "
    "log records each set that is tried.",
    "Walk-forward": "A test that chooses a candidate on earlier data, trades it in the next window, and then repeats "
    "one window later.",
}
_SINGLE_BACKTEST_TERMS = {"Break-even trials", "CPCV", "Deflated Sharpe", "Forecast", "PBO", "Search", "Trial"}
_SELECTION_TERMS = {
    "Adjusted p-value",
    "Candidate",
    "CPCV",
    "CSCV",
    "Deflated Sharpe",
    "Forecast",
    "In-sample, out-of-sample",
    "In-sample winner",
    "Logit",
    "p-value of PBO",
    "PBO",
    "Purge, embargo",
    "Search",
    "Selected strategy",
    "Walk-forward",
}


def get_definition(term: str) -> str:
    """Return the definition of `term`, preceded by the term, for a caption or a tooltip."""
    return f"{term}: {GLOSSARY[term]}"


def build_glossary(study: Study) -> dict[str, str]:
    """Return the definitions of the terms that the report of `study` uses."""
    if study.analysis.is_single_backtest:
        return {term: definition for term, definition in GLOSSARY.items() if term in _SINGLE_BACKTEST_TERMS}
    split_terms, terms = SplitTerms.for_curves(study), set(_SELECTION_TERMS)
    if study.analysis.is_nested:
        terms |= {"Nested search", "Nested PBO"}
    if study.analysis.leak_reason:
        terms.add("Leak")
    return {split_terms.reword_label(term): definition for term, definition in GLOSSARY.items() if term in terms}


def build_signed_page_terms(study: Study) -> dict[str, str]:
    """Return the definitions of the terms that the two signed pages of `study` use without explaining them."""
    analysis = study.analysis
    is_used_by_term = {
        "90% range": True,
        "CSCV": not (analysis.is_single_backtest or analysis.is_nested),
        "CPCV": not analysis.is_single_backtest,
        "Nested search": analysis.is_nested,
        "Leak": analysis.leak_reason is not None,
        "p-value of PBO": not (analysis.is_single_backtest or analysis.is_nested),
        "Adjusted p-value": not analysis.is_nested,
        "Deflated Sharpe": not analysis.is_nested,
        "Probabilistic Sharpe": analysis.is_single_backtest,
        "Probability of loss": not analysis.is_single_backtest,
        "CAGR": not analysis.is_single_backtest,
        "Alpha": analysis.basis.name == "alpha",
        "Median volatility": study.returns.unit == "return",
        "Frozen": True,
    }
    return {term: GLOSSARY[term] for term, is_used in is_used_by_term.items() if is_used}


def describe_selection_charts(study: Study) -> str:
    """Return the caption of the charts on page 1 of the report: their terms, and the test that each comes from."""
    terms = ["PBO", "Logit"] if study.analysis.curve_leak_reason else ["Logit"]
    sentences = list(map(get_definition, terms))
    if not study.analysis.is_nested:
        sentences.append(
            f"The first two charts and the probability of loss come from {study.analysis.pbo_ranking.n_splits:,} "
            "splits of combinatorially symmetric cross-validation (CSCV)."
        )
    if study.cpcv:
        sentences.append(
            "The curves come from combinatorial purged cross-validation (CPCV)"
            + ("." if study.analysis.is_nested else ", whose test periods differ, and so does its share of losses.")
        )
    return " ".join(sentences)


def render_glossary_markdown() -> str:
    """Return the content of docs/glossary.md."""
    rows = "\n".join(f"| **{term}** | {definition} |" for term, definition in GLOSSARY.items())
    return (
        "# Glossary\n\n"
        "<!-- Generated from pbo_core/reporting/text/glossary.py. Edit that file. -->\n\n"
        "The dashboard and the report use these definitions. [Method](method.md) gives the formulas.\n\n"
        f"| Term | Meaning |\n|---|---|\n{rows}"
    )


if __name__ == "__main__":
    print(render_glossary_markdown())
