"""Text on freezing, the frozen decision, the holdout and a study's live check."""

from pbo_core.diagnostics.decision.outlook import Outlook
from pbo_core.monitoring.check import LiveCheckResult
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.reporting.text import live_check, verdict_messages
from pbo_core.reporting.text.formatting import format_amount, format_percent
from pbo_core.reporting.text.setting_labels import BASIS_LABELS
from pbo_core.reporting.text.verdict_messages import Tone, VerdictMessage
from pbo_core.returns import Unit
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count

STOP_LINE_DEFINITION = (
    "If the forecast is right, about 5% of simulated paths still touch the stop line in the first year, and under "
    "15% in three years."
)


def describe_max_drawdown(max_drawdown: float, chance: float, unit: Unit) -> str:
    """Return the user's drawdown limit, and the `chance` that a simulated path reaches it within one year."""
    frequency = f"{format_percent(chance, 0)} of the simulated paths reach" if chance else "no simulated path reaches"
    return (
        f"Your maximum drawdown of {format_amount(max_drawdown, unit)} is a stop too. If the forecast is right, "
        f"{frequency} it by chance within one year. Real results, and longer periods, reach it more often."
    )


def describe_proposed_limits(study: Study, outlook: Outlook, max_drawdown: float | None) -> str:
    """Return the limits that freezing `study` with `max_drawdown` would set."""
    unit = study.returns.unit
    text = f"After 12 months, the stop line is at {format_amount(outlook.bands['stop'].iloc[-1], unit)}."
    if max_drawdown is None:
        return f"{text} You have set no maximum drawdown of your own."
    return f"{text} {describe_max_drawdown(max_drawdown, outlook.compute_drawdown_chance(max_drawdown), unit)}"


def describe_frozen_decision(study: Study, frozen: FrozenDecision) -> str:
    """Return a summary of `frozen`, with a caveat if the study's forecast or pick has changed since."""
    text = (
        f"Frozen on {frozen.date} UTC: {study.returns.name_shortener(frozen.name, 80)}, by the selection method "
        f"“{frozen.rule}”. {verdict_messages.format_forecast(frozen)}, measured against {BASIS_LABELS[frozen.basis]}. "
        f"After 12 months, the stop line is at {format_amount(frozen.stop[-1], frozen.unit)}."
    )
    if frozen.max_drawdown is not None and frozen.max_drawdown_chance is not None:
        text += f" {describe_max_drawdown(frozen.max_drawdown, frozen.max_drawdown_chance, frozen.unit)}"
    if study.forecast and study.forecast.sharpe == frozen.sharpe and study.pick.weights.to_dict() == frozen.weights:
        return text
    return f"{text} The study's forecast or selection has changed since. The frozen decision stands."


def describe_holdout(study: Study) -> str:
    """Return whether the holdout is sealed and whether the audit log shows earlier use of it; "" if there is none."""
    opened_at, end = study.monitor.live_results.holdout_opened_at, str(study.spec.read_options.end)
    if opened_at and study.frozen:
        end = study.frozen.history_ends or end
    elif not study.monitor.has_holdout:
        return ""
    text = f"The {study.returns.period_name}s after {end} " + (
        f"were opened on {opened_at} UTC." if opened_at else "are sealed."
    )
    if not opened_at and any(live_results.holdout_opened_at for live_results in study.ledger.live_results.values()):
        return f"{text} Another round or copy opened its holdout, so they may not be a clean test."
    if overlap_count := sum(
        entry.last_date is not None and entry.last_date[:10] > end[:10] for entry in study.ledger.entries
    ):
        return (
            f"{text} They are part of {format_count(overlap_count, 'result')} in the audit log, so they are not a "
            "clean test."
        )
    was_loaded = not opened_at and study.ledger.last_loaded_date[:10] > end[:10]
    return f"{text} The study was open with them before, so they may not be a clean test." if was_loaded else text


def build_live_status_message(check: LiveCheckResult) -> VerdictMessage:
    """Return the status of `check`, with its explanation and warnings."""
    return VerdictMessage(
        live_check.format_question(check),
        live_check.format_status_label(check),
        live_check.get_status_tone(check),
        " ".join([live_check.describe_check(check), *(warning.message for warning in check.warnings)]),
    )


def build_frozen_decision_notice(study: Study, frozen: FrozenDecision) -> tuple[str, list[str], Tone]:
    """Return the heading, lines and tone of a notice on the live status of `frozen`."""
    if (check := study.monitor.stored_live_check) is None:
        return "No results since the freeze.", [describe_frozen_decision(study, frozen)], "open"
    message = build_live_status_message(check)
    pick_text = f"The strategy that was frozen on {frozen.date[:10]} is {study.returns.name_shortener(frozen.name)}."
    return f"{live_check.SOURCE_LABELS[check.source]}: {message.label}.", [f"{pick_text} {message.text}"], message.tone
