"""The `pbo status` command. If every study's cached status is current, it imports nothing that reads a study."""

import os
from dataclasses import replace
lazy import json

import click

from pbo_core.cli.output import EXIT_BAD_INPUT, EXIT_FAILED, print_text
from pbo_core.storage.locations import (
    NO_SAVE_ENV_VAR,
    describe_browser_studies,
    get_account_directory,
    list_browser_directories,
)
lazy from pbo_core.errors import InputError
lazy from pbo_core.reporting.text.terminal_layout import escape_nonprintable
lazy from pbo_core.reporting.text.terminal_monitoring import format_library_status
lazy from pbo_core.storage.status_cache import load_statuses


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the frozen and the unreadable studies as a JSON list.")
def status_command(as_json: bool) -> int:
    """List the library's studies, worst first, with the status of the results that each frozen one has kept.

    Exits 1 if any study has stopped, else 2 if any cannot be read, else 0, and 3 if it could not finish.
    """
    if (account_directory := get_account_directory()) is None:
        raise InputError(f"{NO_SAVE_ENV_VAR} is set, so there is no library to report on. Unset it.")
    statuses = load_statuses(account_directory)
    # If the library is a volume of its own, it has an unreadable directory such as lost+found.
    browser_statuses = [
        replace(status, is_in_browser_library=True)
        for path in list_browser_directories()
        if os.access(path, os.R_OK)
        for status in load_statuses(path)
    ]
    statuses += [status for status in browser_statuses if status.status]
    statuses.sort(key=lambda status: status.sort_key)
    if as_json:
        print_text(json.dumps([status.to_dict() for status in statuses if status.status], indent=2))
    elif statuses:
        print_text(format_library_status(statuses))
    else:
        print_text(escape_nonprintable(f"The library {account_directory} has no studies."))
    if notice := describe_browser_studies(sum(status.id is not None for status in browser_statuses)):
        print_text(escape_nonprintable(notice), to_stderr=as_json)
    outcomes = {status.status for status in statuses}
    return EXIT_FAILED if "stop" in outcomes else EXIT_BAD_INPUT if "unreadable" in outcomes else 0
