"""Time to reopen a library's study against reading its Parquet file: python -m benchmarks.reopen"""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.timing import (
    generate_noise,
    measure_median_seconds,
    print_table_header,
    print_time_ratio,
    to_dated_frame,
)
from pbo_core.io import Upload
from pbo_core.io.parsing.parquet import write_parquet_frame
from pbo_core.storage.repository import StudyRepository
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import Spec
from pbo_core.study.workspace import Workspace

ROW_COUNT = 2_520


def measure_reopening(library_directory: Path, candidate_count: int) -> None:
    upload = Upload("sweep.parquet", to_dated_frame(generate_noise(ROW_COUNT, candidate_count)).to_parquet())
    repository, workspace = StudyRepository(library_directory), Workspace.from_source(DataSource((upload,)), Spec())
    repository.add_workspace(workspace)
    repository.save_workspace(workspace.study.id)
    with (matrix_path := library_directory / "matrix.parquet").open("wb") as file:
        write_parquet_frame(workspace.study.returns.frame, file)  # As in a study file.
    seconds, parquet_seconds = measure_median_seconds(
        lambda: StudyRepository(library_directory).open_workspace(workspace.study.id),
        lambda: pd.read_parquet(matrix_path),
    )
    print_time_ratio(f"{ROW_COUNT:,} × {candidate_count:,}", seconds, "read_parquet", parquet_seconds)


def main() -> None:
    print_table_header("Reopening a study", "Ours", "Peer", "Ratio")
    with tempfile.TemporaryDirectory() as directory:
        for candidate_count in (100, 1_000, 10_000):
            measure_reopening(Path(directory, str(candidate_count)), candidate_count)


if __name__ == "__main__":
    main()
