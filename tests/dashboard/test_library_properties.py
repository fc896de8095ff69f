"""Random actions from two dashboard servers and the command line, on one library."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from pages.shell.state.view_guard import DROPPED_ACTION_MESSAGE
from pbo_core.cli import main
from pbo_core.storage.library import open_account_repository
from tests.dashboard.tab import TEACHING_TABLE_ID, Tab, make_upload
from tests.matrices import make_matrix_with_edge, make_noise_matrix

ROW_COUNT = 130
CLIENTS, INDICES = st.integers(0, 1), st.integers(0, 9)


def read_library() -> dict[str, dict]:
    """Return what each study on disk consists of, by id, except the designs tried, which its rounds share."""
    repository = open_account_repository()
    studies = (repository.open_workspace(listing.metadata.id).study for listing in repository.list_studies())
    return {
        study.id: {
            "definition": (study.metadata, study.returns.sha256, study.spec.to_keywords()),
            "decision": study.frozen,
            "live": study.monitor.live_results.values,
        }
        for study in studies
    }


class SharedLibrary(RuleBasedStateMachine):
    """Each client's page is rendered only after its own actions, so the other's actions make it stale."""

    def __init__(self):
        super().__init__()
        self.resources = ExitStack()
        self.directory = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.resources.enter_context(mock.patch.dict(os.environ, PBO_LIBRARY=str(self.directory / "library")))
        self.tabs = [Tab(open_account_repository(), TEACHING_TABLE_ID) for _ in range(2)]
        self.library, self.displayed, self.upload_count = {}, [None, None], 0

    def teardown(self):
        self.resources.close()

    def get_study_id(self, index):
        return list(self.library)[index % len(self.library)]

    def make_data_file(self):
        self.upload_count += 1
        frame = make_matrix_with_edge(row_count=ROW_COUNT, candidate_count=4, seed=self.upload_count)
        return make_upload(frame.add_prefix(f"run{self.upload_count}_"), f"{self.upload_count}.csv")

    def make_live_file(self, study_id):
        """Return 60 losing rows that follow the study's history and any live results that it has."""
        start = ROW_COUNT + len(self.library[study_id]["live"] if study_id in self.library else ())
        frame = make_noise_matrix(start + 60, 1, seed=99, mean=-0.004).iloc[start:]
        return make_upload(frame.set_axis(["return"], axis=1), "live.csv")

    @contextmanager
    def expect_changes(self, changed=(), added_count=0, removed=()):
        """Assert that the block changes exactly the (id, part) pairs in `changed`, and adds only unfrozen studies."""
        before = self.library
        yield
        after = self.library = read_library()
        parts = {(key, part) for key in before.keys() & after.keys() for part in before[key]}
        assert {(key, part) for key, part in parts if before[key][part] != after[key][part]} == set(changed)
        assert before.keys() - after.keys() == set(removed)
        added = [after[key] for key in after.keys() - before.keys()]
        assert [(study["decision"], study["live"]) for study in added] == [(None, ())] * added_count

    def run_action(self, client, action, *arguments, **expected):
        """Run `action` as a widget of the client's page would. If that page is stale, expect no change."""
        tab = self.tabs[client]
        is_stale = self.displayed[client] != self.library.get(tab.study_id)
        with self.expect_changes(**{} if is_stale else expected):
            tab.run_action(tab.view.bind_action(action), *arguments)
        assert (tab.message == DROPPED_ACTION_MESSAGE) == is_stale
        tab.message, self.displayed[client] = None, self.library.get(tab.study_id)

    @initialize()
    def open_one_frozen_study_in_both_tabs(self):
        self.upload(0)
        self.freeze(0)
        self.select(1, 0)

    @rule(client=CLIENTS)
    def upload(self, client):
        self.run_action(client, self.tabs[client].imports.import_files, [self.make_data_file()], added_count=1)

    @precondition(lambda self: self.library)
    @rule(client=CLIENTS, index=INDICES)
    def upload_round(self, client, index):
        import_round = self.tabs[client].imports.import_round
        self.run_action(client, import_round, self.get_study_id(index), [self.make_data_file()], added_count=1)

    @precondition(lambda self: self.library)
    @rule(client=CLIENTS, index=INDICES)
    def duplicate(self, client, index):
        self.run_action(client, self.tabs[client].library.duplicate_study, self.get_study_id(index), added_count=1)

    @precondition(lambda self: self.library)
    @rule(client=CLIENTS, index=INDICES)
    def select(self, client, index):
        with self.expect_changes():
            tab = self.tabs[client].select_study(self.get_study_id(index))
        self.displayed[client] = self.library[tab.study_id]

    @rule(client=CLIENTS)
    def freeze(self, client):
        if displayed := self.displayed[client]:
            changed = [] if displayed["decision"] else [(self.tabs[client].study_id, "decision")]
            self.run_action(client, self.tabs[client].freeze_study, changed=changed)

    @rule(client=CLIENTS)
    def upload_live_results(self, client):
        tab, displayed = self.tabs[client], self.displayed[client]
        if displayed and displayed["decision"]:
            files = [self.make_live_file(tab.study_id)]
            self.run_action(client, tab.live_upload.submit_results, files, changed=[(tab.study_id, "live")])

    @precondition(lambda self: self.library)
    @rule(index=INDICES)
    def check_from_command_line(self, index):
        study_id, path = self.get_study_id(index), self.directory / "live.csv"
        is_frozen = self.library[study_id]["decision"] is not None
        path.write_bytes(self.make_live_file(study_id).data)
        with self.expect_changes(changed=[(study_id, "live")] * is_frozen):
            assert main(["check", study_id, str(path), "--keep"]) in ((0, 1) if is_frozen else (2,))

    @precondition(lambda self: self.library)
    @rule(client=CLIENTS, index=INDICES)
    def delete(self, client, index):
        study_id = self.get_study_id(index)
        self.run_action(client, self.tabs[client].library.delete_study, study_id, removed=[study_id])

    @rule(client=CLIENTS)
    def restart(self, client):
        with self.expect_changes():
            tab = self.tabs[client] = self.tabs[client].open_on_new_server().rerun_page()
        tab.message, self.displayed[client] = None, self.library.get(tab.study_id)


def test_random_actions_from_two_clients_change_only_named_study():
    options = settings(
        max_examples=8, stateful_step_count=15, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(seed(0)(SharedLibrary), settings=options)
