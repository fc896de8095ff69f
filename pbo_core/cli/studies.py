"""The commands that create, verify and compare studies."""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from pbo_core.cli.flags import SettingsCommand, drop_unset_flags
from pbo_core.cli.output import (
    EXIT_FAILED,
    print_text,
)
lazy from pbo_core import api
lazy from pbo_core.errors import InputError
lazy from pbo_core.reporting import exports
lazy from pbo_core.reporting.text.terminal import format_study_comparison, format_study_summary
lazy from pbo_core.reporting.text.terminal_layout import escape_nonprintable
lazy from pbo_core.storage.archive import is_study_file
lazy from pbo_core.storage.library import is_library_reference, locate_study, save_study
lazy from pbo_core.storage.outputs import validate_not_inputs, validate_report_path
lazy from pbo_core.storage.verification import verify
lazy from pbo_core.study.study import Study
lazy from pbo_core.utils.files import resolve_path
lazy from pbo_core.utils.text import format_count

_OUTPUT_FILE_TYPE = click.Path(dir_okay=False, path_type=Path)


def _validate_output_paths(
    input_paths: list[str], files: tuple[str, ...], report: Path | None, save: Path | None
) -> None:
    """Raise `InputError` before any work if an output may not be written. `save` may be the study in `files`."""
    if save and not is_study_file(save):
        raise InputError(f"--save is {save}; expected a file name that ends in .study.")
    if save:
        validate_not_inputs([save], [path for path in input_paths if path not in files])
    if report and save and resolve_path(report) == resolve_path(save):
        raise InputError(f"--report and --save are both {report}. Choose another name for the report.")
    if report:
        validate_not_inputs([report], input_paths)
        validate_report_path(report)


def _write_exports(study: Study, output_directory: Path, input_paths: list[str]) -> None:
    for file_name, table in exports.build_csv_exports(study).items():
        if warning := exports.format_size_warning(table.cell_count):
            print_text(f"Writing {file_name}{warning}.", to_stderr=True)
    exports.write_csv_exports(study, output_directory, input_paths)


@click.command(cls=SettingsCommand)
@click.argument("files", nargs=-1, required=True)
@click.option("--spec", metavar="FILE", help="Settings, gates or a strategy, as YAML. Flags override it.")
@click.option("--json", "as_json", is_flag=True, help="Print every result as JSON.")
@click.option("--sensitivity", is_flag=True, help="Also give PBO under other validation settings.")
@click.option(
    "--decide", is_flag=True, help="Also give the selection methods side by side, the confidence set and the outlook."
)
@click.option(
    "--freeze", is_flag=True, help="Fix the selected strategy, forecast and stop line. It needs --save or --to-library."
)
@click.option(
    "--max-drawdown",
    type=float,
    metavar="LIMIT",
    help="With --freeze, your own limit: 0.25 for 25%, or money for a study of profit.",
)
@click.option("--report", type=_OUTPUT_FILE_TYPE, help="Write the HTML report here.")
@click.option("--save", type=_OUTPUT_FILE_TYPE, help="Write a .study file here.")
@click.option("--to-library", is_flag=True, help="Save the study in the library.")
@click.option("--name", metavar="NAME", help="The study's name. [default: from its files]")
@click.option("--export", type=click.Path(file_okay=False, exists=True, path_type=Path), help="Write CSVs in here.")
@click.option("--turnover", metavar="FILE", help="A turnover matrix that matches the data.")
@click.option(
    "--round-of",
    metavar="STUDY",
    help="Make the data a new round of this study: a file, or a name or id in the library.",
)
def run_command(
    files: tuple[str, ...],
    spec: str | None,
    as_json: bool,
    sensitivity: bool,
    decide: bool,
    freeze: bool,
    max_drawdown: float | None,
    report: Path | None,
    save: Path | None,
    to_library: bool,
    name: str | None,
    export: Path | None,
    turnover: str | None,
    round_of: str | None,
    **flags: Any,
) -> int:
    """Study a matrix, a study file, a name or id in the library, or prices under a spec that defines a strategy.

    Exits 0 if no gate failed, 1 if one did, 2 on bad input, and 3 if it could not finish.
    """
    if len(files) == 1 and is_library_reference(files[0]):
        files = (str(locate_study(files[0])),)
    setting_paths = [value for option, value in flags.items() if option in ("benchmark", "risk_free")]
    input_paths = [path for path in (*files, spec, turnover, round_of, *setting_paths, *flags["factors"]) if path]
    _validate_output_paths(input_paths, files, report, save)
    if max_drawdown is not None and not freeze:
        raise InputError(f"--max-drawdown is {max_drawdown:g}, but a limit is set only by freezing. Add --freeze.")
    if freeze and not (save or to_library):
        raise InputError("--freeze needs somewhere to store the frozen study. Add --save NAME.study or --to-library.")
    study = api.run(
        files[0] if len(files) == 1 else files,
        spec,
        turnover=turnover,
        round_of=round_of,
        name=name,
        **drop_unset_flags(flags),
    )
    if freeze:
        study.freeze(max_drawdown)
    output = (exports.export_results_json if as_json else format_study_summary)(study, sensitivity, decide)
    if export:
        options = study.spec.read_options  # A spec may name files too.
        input_paths += [
            path for path in (options.benchmark, options.risk_free, *options.factors) if isinstance(path, str)
        ]
        _write_exports(study, export, input_paths)
    if report:
        api.write_report(study, report, [Path(path).name for path in files if not is_study_file(path)])
    if save:
        save_study(study, save)
        if study.monitor.has_holdout:
            print_text(
                f"{save} lacks the holdout, after {study.spec.read_options.end}. Keep the data file.", to_stderr=True
            )
    if to_library:
        save_study(study)
        print_text(escape_nonprintable(f"Saved '{study.name}' in the library, with the id {study.id}."), to_stderr=True)
    print_text(output)
    return EXIT_FAILED if study.passed is False else 0


@click.command()
@click.argument("file")
def verify_command(file: str) -> int:
    """Recompute a study file, and name every result that differs."""
    if is_library_reference(file):
        raise InputError(
            f"'{file}' is a study in the library; expected a study file, which stores the results to compare. "
            f"`pbo run {shlex.quote(file)} --save FILE.study` writes one."
        )
    differences = verify(file)
    redefined = differences.redefined
    qualifier = (
        f", but for {format_count(len(redefined), 'figure')} that this release cannot check" if redefined else ""
    )
    lines = [
        f"{file} does not verify:" if differences else f"{file} verifies{qualifier}.",
        *(f"  {difference}" for difference in differences),
        *filter(None, [differences.caveat]),
    ]
    if redefined:
        lines += ["These have been redefined since the release that wrote it:", *(f"  {line}" for line in redefined)]
    print_text("\n".join(map(escape_nonprintable, lines)))
    return EXIT_FAILED if differences else 0


@click.command()
@click.argument("first")
@click.argument("second")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
def compare_command(first: str, second: str, as_json: bool) -> None:
    """Compare two saved studies or rounds."""
    comparison = api.compare(first, second)
    print_text(json.dumps(comparison.to_dict(), indent=2) if as_json else format_study_comparison(comparison))
