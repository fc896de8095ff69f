"""Patterns for column headings with a known role. Each matches a key, which is the result of `normalize_heading`."""

import re
from collections.abc import Sequence

DATE_PATTERN = (
    r"(trade|trading|bar|as|asof|period|end|open|close)?(date|time|datetime|dateandtime|timestamp)s?(utc|gmt|ms)?"
    r"|datum|fecha|data|zeit|day|week|month|quarter|year|period|dt|ds|ts|yyyymm(dd)?|unix(time)?|epoch"
)
STRICT_DATE_PATTERN = r"date|datetime|timestamp|time"
"""Date headings that are never parameter names, unlike 'period' and 'day'."""
ROW_COUNTER_PATTERN = (
    r"|unnamed\d+|index|idx|level0|id|no|nr|(row|block|bar|step|obs|observation|fold)(s|no|number|id|index)?"
)
SCORE_PATTERN = (
    r"(annual(i[sz]ed)?|avg|mean|is|oos|train|test)?(sharpe|sortino|calmar|omega)(ratio)?|cagr%?|sqn|score|objective"
    r"|fitness|profitfactor|recoveryfactor|expectedpayoff|winrate%?|max(imum)?(drawdown|dd)%?|(total|annual)return%?"
    r"|returnann%?|equityfinal|(total|num|n|numberof)?trades"
)
OPTIMIZER_TIMESTAMP_PATTERN = r"datetime(start|complete)"
MONTH_PATTERN = (
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
_CURRENCY = r"usd[tc]?|eur|gbp|jpy|chf|aud|cad|brl|inr|btc|eth|abs|ccy"
_PROFIT = r"(profit|pl|pnl|profitloss|profitandloss)"
PROFIT_PATTERN = rf"(net|reali[sz]ed)?{_PROFIT}(net)?({_CURRENCY})?"
NET_PROFIT_PATTERN = rf"(net{_PROFIT}|{_PROFIT}net)({_CURRENCY})?"
CUMULATIVE_PROFIT_PATTERN = rf"(cum|cumul|cumulative|running){PROFIT_PATTERN}"
BALANCE_PATTERN = rf"(account|ending|running)?(balance|equity)({_CURRENCY})?"
COST_PATTERN = (
    r"(?!.*(ret|pnl|pl$|profit|after|before|basis|rate|cum|price|coffee|currency|asset))"
    r"(.*(commission|kommission|comis|комисси|fee|gebühr|spesen|frais|cost|kosten|slippage|brokerage|courtage).*"
    rf"|((ib|total)?comm|tc|swap|своп|rollover|tax|charge|funding|financing|borrow)(s|es)?({_CURRENCY})?)"
)
RETURN_PATTERN = r"(daily|period)?(net|gross|strategy|strat|portfolio)?(ret|rets|return|returns)(net)?%?"
PERIOD_PROFIT_PATTERN = rf"(daily|period)?({PROFIT_PATTERN})"
POSITION_PATTERN = r"pos|(position|signal|weight|holding)s?|exposure|leverage|turnover|shares|qty|quantity"
NON_TRIAL_PATTERN = r"(grand)?total|sum|average|benchmark|rf|riskfree(rate)?|\w*buy(and|n)?hold"
EQUITY_PATTERN = r"equity(curve)?|nav|(portfolio|account)value|netliquidation"
ACCOUNT_PATTERN = f"{EQUITY_PATTERN}|{BALANCE_PATTERN}"
WITHDRAWAL_PATTERN = r"(?!.*deposit).*withdraw.*|(cash)?outflows?"
TRANSFER_PATTERN = (
    r"(?!.*(load|fee|rate)).*(deposit|withdraw|contribution|transfer|cashflow).*|(net|external|cash)?(in|out)?flows?"
)
SYSTEM_PATTERN = r"(magic|ea|expert(advis[eo]r)?|(ro)?bot|algo|model|(client|sub)?account|login)(name|id|no|number)?"
"""Headings of a column that may separate trading systems, or may only describe the trades of one."""
STRATEGY_PATTERN = r"(strategy|run|trial|variant|system)(name|id)?|candidate|column"
EQUITY_AUXILIARY_PATTERN = r"balance|(drawdown|dd)(pct|%|duration)?|depositload"
CLOSE_PATTERNS = (r"adj(usted)?close|adjusted", r"close(last|price)?|closingprice", r"last(price)?|pxlast|price|settle")
RESULT_PATTERNS = (RETURN_PATTERN, PERIOD_PROFIT_PATTERN, EQUITY_PATTERN, *CLOSE_PATTERNS, r"value")
"""Headings that name the quantity in a column, and not a candidate."""
MAX_RUN_COLUMNS = 200
"""The maximum width of one run's export. A wider table is a matrix of candidates."""

RESERVED_HEADING_PATTERN = (
    f"{DATE_PATTERN}|{ROW_COUNTER_PATTERN}|{SCORE_PATTERN}|{OPTIMIZER_TIMESTAMP_PATTERN}|{MONTH_PATTERN}"
    f"|{PROFIT_PATTERN}|{EQUITY_PATTERN}|returns?"
)
"""Headings that may have a role other than naming a candidate."""

_PUNCTUATION_REGEX = re.compile(r"[^\w%\n]|_")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


def normalize_heading(heading: str) -> str:
    """Return `heading` in lower case, with only letters, digits and %: 'Net P&L (USD)' becomes 'netplusd'."""
    return _PUNCTUATION_REGEX.sub("", heading.lower()).replace("\n", "")


def is_heading_match(heading: str, pattern: str) -> bool:
    return re.fullmatch(pattern, normalize_heading(heading)) is not None


def find_column(keys: Sequence[str], *patterns: str) -> int | None:
    """Return the index of the first matching key, trying `patterns` in order, or None."""
    matchers = (re.compile(pattern).fullmatch for pattern in patterns)
    return next((column for match in matchers for column, key in enumerate(keys) if match(key)), None)


def find_all_columns(keys: Sequence[str], pattern: str) -> list[int]:
    match = re.compile(pattern).fullmatch
    return [column for column, key in enumerate(keys) if match(key)]


def has_matching_heading(headings: Sequence[str], pattern: str) -> bool:
    """Return whether any heading matches `pattern` when its digits are replaced by 0.

    Thousands of headings usually differ only in their digits, so few unique ones remain to be matched.
    """
    unique_headings = set("\n".join(headings).encode(errors="replace").translate(_DIGITS_TO_ZERO).splitlines())
    key_lines = _PUNCTUATION_REGEX.sub("", b"\n".join(unique_headings).decode().lower())
    return re.search(f"(?m)^({pattern})$", key_lines) is not None


def is_percent_heading(heading: str) -> bool:
    """Return whether `heading` gives percent as the unit, as 'Return (%)' does and the parameter 'stop 2%' does not."""
    return re.search(r"(^|[^\d\s])\s*%|^\W*(percent|pct)\W*$", heading, re.IGNORECASE) is not None
