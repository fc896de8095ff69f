"""A scan of rendered text for wording and colors that present leaked test results as valid."""

import re

FAVORABLE_COLOR = re.compile(r"#6673dd|rgba\(102,115,221")
TEST_RESULT_CHARTS = {
    *("logit_histogram", "rank_degradation", "score_degradation", "split_ranks", "winner_shares", "change_in_sharpe"),
    *("split_curves", "paths", "sharpe_distribution", "walk_forward", "walk_forward_fan", "costs"),
    *("out_of_sample", "by_period", "noise_range", "deflated_sharpe"),
}
_CLAIM_PATTERN = re.compile(
    r".{0,30}(?:out[- ]of[- ]sample|held out|"
    r"(?<!not )could have been traded|% is significant|0\.05 is significant|evidence of more than luck).{0,30}",
    re.IGNORECASE,
)
_ALLOWED_PATTERN = re.compile(r"no (?:split|row) is out-of-sample|out-of-sample predictions", re.IGNORECASE)
"""The explanation of the leak, and the option that describes the uploaded columns."""


def find_validity_claims(text: str) -> list[str]:
    """Return each phrase in `text` that calls a result out-of-sample or good, with its context."""
    return _CLAIM_PATTERN.findall(_ALLOWED_PATTERN.sub("", " ".join(text.split())))
