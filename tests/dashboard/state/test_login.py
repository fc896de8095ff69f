import pytest

import pbo_core as pbo
from pages.shell.state import session_manager
from pages.shell.state.login import BROWSER_COOKIE_NAME, Login, log_in
from pages.shell.state.repository_pool import RepositoryPool
from pbo_core.dashboard_server import LoginRequest, create_login_link
from pbo_core.errors import InputError
from pbo_core.storage.repository import StudyRepository
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import Tab, make_upload
from tests.matrices import make_noise_matrix


@pytest.fixture
def pool(library_root, monkeypatch) -> RepositoryPool:
    """The pool of a server whose account library has one study, "From Python"."""
    monkeypatch.setattr(session_manager, "REPOSITORY_POOL", pool := RepositoryPool(library_root))
    pbo.save_study(pbo.run(make_noise_matrix(100, 3, seed=5).add_prefix("python"), name="From Python"))
    return pool


def create_token(**request) -> str:
    return create_login_link("", LoginRequest(**request)).rpartition("=")[2]


def list_names(login: Login) -> list[str]:
    return sorted(listing.name for listing in login.session.library.list_user_studies())


def create_browser_with_study(pool: RepositoryPool) -> dict[str, str]:
    login = log_in(pool, {}, None)
    Tab(login.session.repository).upload_files(make_upload(make_noise_matrix()))
    return {BROWSER_COOKIE_NAME: login.cookie}


def test_token_logs_in_once_and_cookie_survives_restart(pool):
    login = log_in(pool, {}, token := create_token())
    assert list_names(login) == ["From Python"]
    second_browser = log_in(pool, {}, token)
    assert list_names(second_browser) == []
    assert "pbo open" in second_browser.session.message.text
    assert list_names(log_in(RepositoryPool(pool.directory), {login.cookie_name: login.cookie}, None)) == [
        "From Python"
    ]


def test_browser_without_valid_token_or_cookie_sees_only_own_studies(pool):
    cookies, account_cookie_name = create_browser_with_study(pool), log_in(pool, {}, create_token()).cookie_name
    cookies[account_cookie_name] = cookies[BROWSER_COOKIE_NAME]
    assert list_names(log_in(pool, cookies, "mistyped")) == ["mine.csv"]


def test_login_moves_browser_studies_and_leaves_old_cookie_without_access(pool):
    cookies = create_browser_with_study(pool)
    assert list_names(log_in(pool, cookies, create_token())) == ["From Python", "mine.csv"]
    assert pbo.open_study("mine.csv").returns.candidate_count == 20
    assert list_names(log_in(pool, cookies, None)) == []


def test_failed_move_is_reported_and_retried_by_next_tab(pool, monkeypatch):
    def raise_disk_full(*_):
        raise InputError("No space left on device.")

    cookies = create_browser_with_study(pool)
    with monkeypatch.context() as patch:
        patch.setattr(StudyRepository, "move_studies_from", raise_disk_full)
        login = log_in(pool, cookies, create_token())
    assert (list_names(login), login.session.message.heading) == (["From Python"], "Not moved.")
    assert list_names(log_in(pool, cookies | {login.cookie_name: login.cookie}, None)) == ["From Python", "mine.csv"]


def test_two_libraries_use_different_cookies(pool, tmp_path):
    other_pool = RepositoryPool(tmp_path / "other")
    assert log_in(pool, {}, create_token()).cookie_name != log_in(other_pool, {}, create_token()).cookie_name


def test_link_to_study_opens_it_and_token_leaves_url(pool):
    study_id = pbo.open_study("From Python").id
    pbo.save_study(pbo.run(make_noise_matrix(100, 3), name="Saved later"))
    driver = AppDriver(page="Data", token=create_token(study_id=study_id))
    assert "From Python: 100 days" in driver.text
    assert driver.get_query_params() == {"study": study_id}


def test_link_to_file_imports_it_once(pool, tmp_path):
    make_noise_matrix(90, 5).to_csv(path := tmp_path / "sweep.csv")
    driver = AppDriver(page="Data", token=create_token(paths=(str(path),))).run_page()
    assert "sweep.csv: 90 days × 5 candidates" in driver.text
    assert len(pool.account_repository.list_studies()) == 2


def test_link_to_lone_spec_changes_no_study(pool, tmp_path):
    (path := tmp_path / "spec.yaml").write_text("validation: {n_blocks: 4}")
    AppDriver(page="Data", token=create_token(paths=(str(path),)))
    assert pbo.open_study("From Python").spec.to_keywords() == {}
