"""A dashboard server in which two steps block on blocked.csv: python -m tests.browser.blocking_server DIRECTORY PORT

Each step appends its name to DIRECTORY/started, and then reports 50% progress until DIRECTORY/<name> exists.
"""

import sys
import time
from pathlib import Path

from streamlit.web.cli import main as run_streamlit

from pbo_core.io import api
from pbo_core.study.results import significance
from pbo_core.utils.progress import get_progress_callback

BLOCKED_CANDIDATE_COUNT = 7


def make_blocking(step_name, function, should_block, directory):
    def call_when_released(*arguments):
        if should_block(*arguments):
            with (directory / "started").open("a") as log:
                print(step_name, file=log)
            while not (directory / step_name).exists():
                get_progress_callback()(f"Blocked {step_name}", 0.5)
                time.sleep(0.05)
        return function(*arguments)

    return call_when_released


if __name__ == "__main__":
    directory, port = Path(sys.argv[1]), sys.argv[2]
    api.load_table = make_blocking("load", api.load_table, lambda source, _: "blocked.csv" in repr(source), directory)
    significance.compute_noise_range = make_blocking(
        "bootstrap",
        significance.compute_noise_range,
        lambda cscv, _: cscv.returns.candidate_count == BLOCKED_CANDIDATE_COUNT,
        directory,
    )
    run_streamlit(["run", "app.py", "--server.address=127.0.0.1", f"--server.port={port}"])
