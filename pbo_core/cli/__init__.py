"""The `pbo` command: the dashboard, the list of subcommands, and the exit code of each error."""

import gc
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
lazy import traceback

import click

from pbo_core.cli.flags import add_library_flag, set_environment_variable
from pbo_core.cli.monitoring import check_command
from pbo_core.cli.output import (
    EXIT_BAD_INPUT,
    EXIT_CRASHED,
    EXIT_INTERRUPTED,
    OutputError,
    make_progress_callback,
    print_error,
    print_status_line,
    print_text,
)
from pbo_core.cli.status import status_command
from pbo_core.cli.studies import compare_command, run_command, verify_command
from pbo_core.storage.locations import NO_SAVE_ENV_VAR
from pbo_core.utils.progress import progress
from pbo_core.version import __version__
lazy from pbo_core.dashboard_server import LoginRequest, find_server_url, open_dashboard, run_server
lazy from pbo_core.errors import InputError
lazy from pbo_core.utils.files import WriteError
lazy from pbo_core.utils.jit import observe_compilation


@add_library_flag
@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--port", type=click.IntRange(1, 65535), help="The dashboard's port.")
@click.option("--no-save", is_flag=True, help="Keep the dashboard's studies in memory only.")
@click.version_option(__version__, prog_name="pbo-workbench")
@click.pass_context
def pbo_group(context: click.Context, port: int | None, no_save: bool) -> None:
    """Find out whether your best backtest is real. With no command, open the dashboard."""
    if no_save:
        set_environment_variable(context, NO_SAVE_ENV_VAR, "1")
    if not context.invoked_subcommand:
        context.exit(run_server(port, LoginRequest()))
    if sys.stderr.isatty() and context.invoked_subcommand not in ("open", "status"):
        notice = "Compiling the engine, which later runs will not do"
        context.with_resource(observe_compilation(partial(print_status_line, notice)))


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--port", type=click.IntRange(1, 65535), help="The port, if the dashboard is not yet running.")
@click.pass_context
def open_command(context: click.Context, files: tuple[Path, ...], port: int | None) -> int:
    """Open the dashboard on data files or a study file, and print a new link to your library.

    It uses a running dashboard if there is one. Otherwise it starts one, and runs until it is interrupted.
    """
    request = LoginRequest(paths=tuple(os.path.abspath(path) for path in files))  # noqa: PTH100
    if (base_url := find_server_url()) is None:
        return run_server(port or context.find_root().params["port"], request)
    print_text(open_dashboard(base_url, request))
    return 0


COMMANDS = (check_command, status_command, compare_command, open_command, run_command, verify_command)
for command in COMMANDS:
    pbo_group.add_command(add_library_flag(command))


def main(arguments: list[str] | None = None) -> int:
    """Run the command line `arguments`, or `sys.argv` if None, and return the exit code."""
    try:
        with progress(make_progress_callback()):
            return pbo_group.main(arguments, "pbo", standalone_mode=False) or 0
    except (InputError, OutputError) as error:
        print_error(str(error))
        return EXIT_CRASHED if isinstance(error, WriteError | OutputError) else EXIT_BAD_INPUT
    except click.ClickException as error:
        with suppress(OSError):
            error.show()
        return EXIT_BAD_INPUT
    except click.Abort:
        return EXIT_INTERRUPTED
    except Exception:  # Python exits with 1 on an uncaught exception, which here means a stop or a failed gate.
        print_error(traceback.format_exc())
        return EXIT_CRASHED


def run_cli() -> None:
    """Run `main` as the console script, and exit the process with its code."""
    # Importing numba creates many long-lived objects, and garbage collection over them would dominate a short run.
    gc.set_threshold(500_000)
    exit_code = main()
    gc.freeze()
    try:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
    except OSError:
        os._exit(exit_code)  # Flushing a broken output stream at shutdown would change the exit code.
    sys.exit(exit_code)
