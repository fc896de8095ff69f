"""A slow, direct reference implementation of the method, which imports nothing from the package."""

import math
from fractions import Fraction
from itertools import combinations, pairwise


def make_blocks(row_count, block_count, remainder="spread"):
    """Return the list of row indices in each block."""
    base_size, extra_row_count = divmod(row_count, block_count)
    sizes = [
        base_size
        + (remainder == "spread" and block < extra_row_count)
        + extra_row_count * (remainder == "last" and block == block_count - 1)
        for block in range(block_count)
    ]
    start, blocks = extra_row_count if remainder == "drop_first" else 0, []
    for size in sizes:
        blocks.append(list(range(start, start + size)))
        start += size
    return blocks


def iterate_splits(row_count, block_count, k_test, horizon=0, embargo_pct=0, remainder="spread"):
    """Yield the purged training rows and the test rows of each split, in lexicographic order of test blocks."""
    blocks = make_blocks(row_count, block_count, remainder)
    embargo = math.floor(Fraction(str(embargo_pct)) * row_count / 100)
    for test_blocks in combinations(blocks, k_test):
        test_rows = [row for block in test_blocks for row in block]
        excluded_rows = {row + offset for row in test_rows for offset in range(-horizon, horizon + embargo + 1)}
        yield [row for block in blocks for row in block if row not in excluded_rows], test_rows


def divide_safely(numerator, denominator):
    """Return the quotient, with 0 / 0 as 0 and any other division by zero as a signed infinity."""
    return numerator / denominator if denominator else math.copysign(math.inf, numerator) if numerator else 0.0


def compute_exact_sum(values):
    """Return the sum of `values`, or 0 if it is within rounding error of zero."""
    total = math.fsum(values)
    return 0.0 if abs(total) < 1e-13 * math.fsum(map(abs, values)) else total


def compute_max_drawdown(values, unit):
    """Return the maximum drawdown: a fraction of the peak for the unit "return", and otherwise an amount of money."""
    equity = peak = 1.0 if unit == "return" else 0.0
    max_drawdown = 0.0
    for value in values:
        equity = equity * max(1 + value, 0) if unit == "return" else equity + value
        peak = max(peak, equity)
        max_drawdown = max(max_drawdown, 1 - equity / peak if unit == "return" else peak - equity)
    return max_drawdown


def compute_cagr(values, unit, periods_per_year, capital):
    growth = (
        math.prod(max(1 + value, 0) for value in values)
        if unit == "return"
        else max(1 + compute_exact_sum(values) / capital, 0)
    )
    return growth ** (periods_per_year / len(values)) - 1


def compute_score(values, objective, unit="return", periods_per_year=252, capital=None, hurdle=0.0):
    """Return the score of `values` under `objective`. `hurdle` is the risk-free result per period."""
    row_count, excess = len(values), [value - hurdle for value in values]
    excess_mean = compute_exact_sum(excess) / row_count
    if objective == "sharpe":
        if max(excess) == min(excess):
            return 0.0
        variance = math.fsum((value - excess_mean) ** 2 for value in excess) / (row_count - 1)
        return excess_mean / math.sqrt(variance) * math.sqrt(periods_per_year)
    if objective == "sortino":
        downside_deviation = math.sqrt(math.fsum(min(value, 0) ** 2 for value in excess) / row_count)
        return divide_safely(excess_mean, downside_deviation) * math.sqrt(periods_per_year)
    if objective == "mean":
        return compute_exact_sum(values) / row_count
    if objective == "cagr":
        return compute_cagr(values, unit, periods_per_year, capital)
    if objective == "calmar":
        return divide_safely(
            compute_cagr(values, unit, periods_per_year, capital)
            if unit == "return"
            else compute_exact_sum(values) / row_count * periods_per_year,
            compute_max_drawdown(values, unit),
        )
    return divide_safely(
        math.fsum(value for value in values if value > 0), -math.fsum(value for value in values if value < 0)
    )


def select_winner(
    matrix, names, train_rows, test_rows, objective, selection_tie="name", rank_tie="average", **score_options
):
    """Return the winner's column, whether it was tied, its train and test scores, and its test rank."""
    columns = range(len(names))
    train_scores, test_scores = (
        [compute_score([matrix[row][column] for row in rows], objective, **score_options) for column in columns]
        for rows in (train_rows, test_rows)
    )
    best_columns = [
        column for column in columns if math.isclose(train_scores[column], max(train_scores), rel_tol=1e-11)
    ]
    winner = {
        "first": best_columns[0],
        "last": best_columns[-1],
        "name": min(best_columns, key=lambda column: names[column].casefold()),
    }[selection_tie]
    is_tied = [math.isclose(score, test_scores[winner], rel_tol=1e-11) for score in test_scores]
    below_count = sum(test_scores[column] < test_scores[winner] and not is_tied[column] for column in columns)
    rank = below_count + {"min": 1, "max": sum(is_tied), "average": (1 + sum(is_tied)) / 2}[rank_tie]
    return winner, len(best_columns) > 1, train_scores[winner], test_scores[winner], rank


def compute_pbo(ranks, candidate_count, median_rule="strict"):
    """Return the fraction of negative rank logits, with zero logits weighted by `median_rule`."""
    logits = [math.log(rank / (candidate_count + 1 - rank)) for rank in ranks]
    median_weight = {"strict": 0, "half": 0.5, "inclusive": 1}[median_rule]
    return sum(1 if logit < 0 else median_weight * (logit == 0) for logit in logits) / len(ranks)


def compute_exponential_average(values, alpha):
    averages = [values[0]]
    for value in values[1:]:
        averages.append(alpha * value + (1 - alpha) * averages[-1])
    return averages


def compute_indicator(kind, close, period):
    """Return the indicator `kind` for each price in `close`, with NaN where it is undefined."""
    if kind == "EMA":
        return compute_exponential_average(close, 2 / (period + 1))
    if kind == "RSI":
        changes = [current - previous for previous, current in pairwise(close)]
        gains, losses = (
            compute_exponential_average([max(sign * change, 0) for change in changes], 1 / period) for sign in (1, -1)
        )
        return [
            math.nan,
            *(100 - 100 / (1 + divide_safely(gain, loss)) for gain, loss in zip(gains, losses, strict=True)),
        ]
    compute_window_value = {
        "SMA": lambda t: sum(close[t - period + 1 : t + 1]) / period,
        "ROC": lambda t: 100 * (close[t] / close[t - period] - 1),
        "HIGHEST": lambda t: max(close[t - period : t]),
        "LOWEST": lambda t: min(close[t - period : t]),
    }[kind]
    return [compute_window_value(t) if t >= period - (kind == "SMA") else math.nan for t in range(len(close))]
