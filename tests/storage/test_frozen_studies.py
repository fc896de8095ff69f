"""Frozen studies in a library: their stored constants, verdicts, names and statuses, and deletion after damage."""

import json
from dataclasses import replace

import numpy as np
import pytest

import pbo_core as pbo
from pages.shell.state.session import Session
from pbo_core.cli import main
from pbo_core.monitoring import stop_lines
from pbo_core.monitoring.frozen_decision import StopLineParameters
from pbo_core.storage.library import locate_study, open_account_repository
from pbo_core.storage.repository import StudyRepository
from pbo_core.storage.schemas import FrozenDecisionSchema
from tests.dashboard.app_driver import AppDriver
from tests.monitoring.helpers import FAST_SETTINGS, HISTORY, LIVE, make_frozen_study

pytestmark = pytest.mark.usefixtures("library_root")


def compute_later_lines(frozen):
    rows = np.array([frozen.rows_per_year + 100])
    yearly_line = stop_lines.compute_yearly_line(frozen, np.zeros(rows[0]), rows)
    return stop_lines.compute_cumulative_line(frozen, rows)[0], yearly_line[0]


def move_to_browser_library(study, library_root):
    pbo.save_study(study)
    (directory := library_root / "0123456789abcdef").mkdir()
    (path := locate_study(study.id)).rename(directory / path.name)
    return StudyRepository(directory)


@pytest.mark.parametrize(
    "change",
    [{"later_year_width": 2.0}, {"limit_level": 0.5}, {"convergence_exponent": 3.0}, {"range_z_score": 1.0}],
    ids=str,
)
def test_later_lines_follow_stored_parameters(change):
    frozen = make_frozen_study().frozen
    changed = replace(frozen, line_parameters=StopLineParameters(**change))

    restored = FrozenDecisionSchema.model_validate(FrozenDecisionSchema.from_domain(changed).model_dump()).to_domain()

    assert compute_later_lines(restored) == compute_later_lines(changed) != compute_later_lines(frozen)


def test_frozen_study_from_file_is_listed_with_verdict(tmp_path):
    pbo.save_study(study := make_frozen_study(), tmp_path / "a.study")

    pbo.save_study(pbo.open_study(tmp_path / "a.study"))

    assert [listing.verdict for listing in open_account_repository().list_studies()] == [study.verdict]


def test_status_exits_1_for_stop_in_browser_library(library_root, capsys):
    study = make_frozen_study()
    study.check(LIVE[:70] - 0.01, keep=True)
    move_to_browser_library(study, library_root)

    assert main(["status", "--json"]) == 1
    (item,) = json.loads(capsys.readouterr().out)
    assert (item["id"], item["status"], item["in_browser_library"]) == (study.id, "stop", True)


def test_dashboard_refuses_freeze_and_rename_to_name_of_frozen_study():
    first, second = make_frozen_study(name="Book"), pbo.run(HISTORY, name="Book", **FAST_SETTINGS)
    for study in (first, second):
        pbo.save_study(study)
    session = Session(open_account_repository())
    session.study_id = second.id

    session.freeze_study()
    assert (session.study.frozen, "already has a frozen study" in session.message.text) == (None, True)
    session.library.rename_study(second.id, "Other")
    session.freeze_study()
    session.library.rename_study(second.id, "Book")
    assert (session.study.name, session.study.frozen is not None) == ("Other", True)


def test_moved_frozen_study_with_used_name_is_numbered(library_root):
    browser_repository = move_to_browser_library(moved := make_frozen_study(name="Book"), library_root)
    pbo.save_study(first := make_frozen_study(name="Book"))

    open_account_repository().move_studies_from(browser_repository)

    assert (pbo.open_study("Book").id, pbo.open_study("Book (2)").frozen) == (first.id, moved.frozen)


def test_studies_page_deletes_only_the_damaged_directory():
    damaged, intact = make_frozen_study(name="Damaged"), make_frozen_study(name="Intact")
    for study in (damaged, intact):
        pbo.save_study(study)
    ((directory := locate_study("Damaged")) / "study.json").write_text("{")
    session = Session(open_account_repository())
    session.switch_study(intact.id)

    driver = AppDriver(session, "Studies").click_button(key=f"confirm_delete_unreadable_{directory.name}")

    assert "Cannot be read" not in driver.text
    assert list(directory.parent.glob("*/")) == [locate_study("Intact")]
