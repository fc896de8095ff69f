"""The commands that monitor frozen studies."""

import json
import traceback
from collections.abc import Callable
from typing import Any

import click

from pbo_core.cli.flags import SettingsCommand, drop_unset_flags
from pbo_core.cli.output import EXIT_CRASHED, EXIT_FAILED, OutputError, print_error, print_text
lazy from pbo_core.config.settings import LOAD_OPTIONS
lazy from pbo_core.errors import InputError
lazy from pbo_core.reporting.text.terminal_monitoring import format_live_check
lazy from pbo_core.storage.library import edit_study
lazy from pbo_core.study.serialization import to_json_value


@click.command(
    cls=SettingsCommand, get_setting_names=lambda: (*LOAD_OPTIONS, "kind", "missing", "level_restart", "exclude")
)
@click.argument("reference", metavar="NAME_OR_FILE")
@click.argument("live", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the check as JSON.")
@click.option("--keep", is_flag=True, help="Keep these results in the study, for later checks to extend.")
@click.option("--clear", is_flag=True, help="First delete the kept results. The deletion is recorded.")
def check_command(reference: str, live: tuple[str, ...], as_json: bool, keep: bool, clear: bool, **flags: Any) -> int:
    """Check live results against a frozen study's stop line. With no LIVE file, check the kept ones.

    NAME_OR_FILE is a study's name or id in the library, or a study file. Exits 1 on "stop", even if it then cannot be
    saved or printed; 0 if it is too early or on track; 2 on bad input; and 3 if it could not finish.
    """
    with edit_study(reference) as (study, save_changes):
        stored_results, result = study.monitor.live_results, None
        if clear:
            study.clear_live()
        if live or not clear:
            result = study.check(live[0] if len(live) == 1 else live or None, keep=keep, **drop_unset_flags(flags))

        def print_status() -> None:
            if as_json:
                print_text(json.dumps(to_json_value(result), indent=2))
            else:
                print_text(format_live_check(result) if result else "No results are kept.")
                if live and not keep:
                    print_text(
                        "  These results were not kept, so pbo status does not see them. Add --keep to keep them."
                    )

        is_printed, results = _run_step(print_status), study.monitor.live_results
        is_saved = results == stored_results or _run_step(save_changes)
    # A check that only remembers how the file was read is complete without a save, as on a read-only study.
    is_save_required = keep or clear or not live or results.holdout_opened_at != stored_results.holdout_opened_at
    has_failed = not is_printed or (is_save_required and not is_saved)
    return EXIT_FAILED if result and result.status == "stop" else EXIT_CRASHED if has_failed else 0


def _run_step(step: Callable[[], None]) -> bool:
    """Call `step`, and return whether it succeeded. A failure is printed and not raised, so that it hides no stop."""
    try:
        step()
    except Exception as error:
        print_error(str(error) if isinstance(error, InputError | OutputError) else traceback.format_exc())
        return False
    return True
