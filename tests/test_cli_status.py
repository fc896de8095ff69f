import json
from datetime import UTC, datetime, timedelta

import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.reporting.text.formatting import format_percent
from pbo_core.storage import directory
from pbo_core.storage.library import locate_study
from tests.monitoring.helpers import FULL_MATRIX, HISTORY, LIVE, make_frozen_study
from tests.monitoring.library import AS_OF, RESULTS_BY_NAME, create_library, read_library_files, set_today


@pytest.fixture
def cli(library_root, tmp_path, monkeypatch, capsys):
    """A function that runs a command on an empty library, and returns its exit code and its output on one line."""
    monkeypatch.chdir(tmp_path)
    set_today(monkeypatch)
    return lambda command_line: (main(command_line.split()), " ".join("".join(capsys.readouterr()).split()))


def test_status_lists_frozen_studies_worst_first_without_opening_or_changing_them(cli, tmp_path, monkeypatch):
    studies = create_library()
    files = read_library_files(tmp_path)
    monkeypatch.delattr(directory, "read_study_directory")
    exit_code, output = cli("status --json")
    items = json.loads(output)
    assert exit_code == 1
    assert [(item["name"], item["status"], item["as_of"]) for item in items] == [
        ("Stopped", "stop", str(AS_OF)),
        ("Stale", "on_track", str(LIVE.index[64].date())),
        ("Weaker", "on_track", str(AS_OF)),
        ("Stronger", "on_track", str(AS_OF)),
        ("Waiting", "too_early", None),
    ]
    assert [[warning["code"] for warning in item["warnings"]] for item in items[1:]] == [["stale"], [], [], []]
    equity = (1 + RESULTS_BY_NAME["Weaker"]).prod()
    distance = 1 - (1 + studies["Weaker"].frozen.stop[99]) / equity
    assert (items[2]["total"], items[2]["distance_to_stop"]) == pytest.approx((equity - 1, distance))

    exit_code, output = cli("status")
    assert exit_code == 1
    assert output.startswith("1 stopped, 1 with warnings, 2 on track, 1 frozen with no results, 1 not frozen. Stop")
    assert "On track, with 1 warning: Stale" in output
    assert (
        f"Distance to stop: {format_percent(distance)}. Verdict: selection reliable (borderline), profitable." in output
    )
    assert output.endswith(f"Draft [{studies['Draft'].id}] Verdict: not yet computed with these settings.")
    assert read_library_files(tmp_path) == files


@pytest.mark.parametrize("filename", ["record.json", "study.json"])
def test_status_with_damaged_study_never_exits_0_and_still_reports_stop(cli, filename):
    for name in ("damaged", "other"):
        pbo.save_study(make_frozen_study(name=name))
    assert cli("status")[0] == 0
    (locate_study("damaged") / filename).write_text("{")
    exit_code, output = cli("status --json")
    assert (exit_code, [item["status"] for item in json.loads(output)]) == (2, ["unreadable", "too_early"])
    RESULTS_BY_NAME["Stopped"].to_csv("live.csv")
    assert cli("check other live.csv --keep")[0] == 1
    exit_code, output = cli("status")
    assert (exit_code, output[:24]) == (1, "1 stopped, 1 unreadable.")


def test_status_warns_if_no_results_were_kept_long_after_freeze(cli, monkeypatch):
    pbo.save_study(make_frozen_study(name="book"))
    LIVE[:100].to_csv("live.csv")
    assert "Add --keep" in cli("check book live.csv")[1]
    set_today(monkeypatch, datetime.now(UTC).date() + timedelta(30))
    assert "No results kept, with 1 warning: book" in cli("status")[1]
    assert "Add --keep" not in cli("check book live.csv --keep")[1]


def test_status_of_empty_library_names_it_and_unusable_library_is_an_error(cli, tmp_path, monkeypatch):
    assert cli("status --json") == (0, "[]")
    assert str(tmp_path / "library") in cli("status")[1]
    (tmp_path / "library").write_text("not a directory")
    assert cli("status")[0] == 2
    monkeypatch.setenv("PBO_NO_SAVE", "1")
    assert cli("status")[0] == 2


def test_status_escapes_control_characters_in_name(cli):
    pbo.save_study(make_frozen_study(name="a\x1b]0;title\x07b"))
    assert r"a\x1b]0;title\x07b" in cli("status")[1]


def test_run_with_max_drawdown_freezes_limit_that_check_stops_at(cli, tmp_path):
    HISTORY.to_csv("history.csv")
    LIVE[:100].to_csv("live.csv")
    command = "run history.csv --n-blocks 8 --noise-draws 19 --save a.study --max-drawdown"
    for arguments, cause in (("0.02", "--freeze"), ("25 --freeze", "0.25 for 25%")):
        exit_code, output = cli(f"{command} {arguments}")
        assert (exit_code, cause in output, (tmp_path / "a.study").exists()) == (2, True, False)
    assert "Your maximum drawdown of 2% is a stop too" in cli(f"{command} 0.02 --freeze")[1]
    equity = (1 + LIVE[:100]).cumprod()
    stop_date = (equity / equity.cummax().clip(lower=1) <= 0.98).idxmax().date()
    exit_code, output = cli("check a.study live.csv")
    assert (exit_code, f"It reached your maximum drawdown of 2% at {stop_date}." in output) == (1, True)


def test_check_flags_select_account_and_remove_deposit(cli):
    pbo.save_study(make_frozen_study(name="book"))
    returns = FULL_MATRIX["s03"][999:1030].rename("Result").rename_axis("Date")
    flows = (returns.index == returns.index[10]) * 5000.0
    growth = (1 + returns).cumprod()
    equity = growth * (10_000 + (flows / growth).cumsum())
    equity.rename("Equity").to_frame().assign(Wired=flows).to_csv("equity.csv")
    exit_code, output = cli("check book equity.csv --kind equity --column Equity --cash-flows Wired --json")
    assert exit_code == 0, output
    assert json.loads(output)["total"] == pytest.approx(growth.iloc[-1] / growth.iloc[0] - 1)
    accounts = [returns.to_frame().assign(Desk="north"), (returns / 2).to_frame().assign(Desk="south")]
    accounts[0].to_csv("desks.csv")
    accounts[1].to_csv("desks.csv", mode="a", header=False)
    exit_code, output = cli("check book desks.csv --kind return --candidate-column Desk --exclude south --json")
    assert exit_code == 0, output
    assert json.loads(output)["total"] == pytest.approx(growth.iloc[-1] / growth.iloc[0] - 1)
