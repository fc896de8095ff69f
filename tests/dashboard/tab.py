"""A `Session` that is driven without Streamlit."""

from pages.shell.state.samples import SAMPLES
from pages.shell.state.session import Session
from pbo_core.io import Upload
from pbo_core.storage.repository import StudyRepository
from tests.matrices import make_noise_matrix

EURUSD_ID, TEACHING_TABLE_ID = SAMPLES[0].id, SAMPLES[1].id


def make_upload(frame, name="mine.csv") -> Upload:
    return Upload(name, frame.to_csv().encode())


def make_upload_with_missing_value() -> Upload:
    frame = make_noise_matrix(300, 5).add_prefix("g")
    frame.iloc[100, 2] = None
    return make_upload(frame, "missing.csv")


class Tab(Session):
    """A session with shortcuts for common actions, each followed by `rerun_page`."""

    def __init__(self, repository, url_study_id=None):
        super().__init__(repository)
        self.resolve_active_study(url_study_id)

    def rerun_page(self) -> Tab:
        """Do what a page does after an action: resolve the study, display a result, and save."""
        self.resolve_active_study()
        assert self.study.cscv or self.study.analysis.is_single_backtest
        assert self.library.save_studies() == []
        return self

    def run_action(self, action, *arguments, **keywords) -> Tab:
        action(*arguments, **keywords)
        return self.rerun_page()

    def upload_files(self, *files) -> Tab:
        return self.run_action(self.imports.import_files, files)

    def set_settings(self, **settings) -> Tab:
        return self.run_action(self.change_settings, **settings)

    def set_read_options(self, **options) -> Tab:
        return self.run_action(self.imports.correct_read_options, **options)

    def select_study(self, study_id) -> Tab:
        return self.run_action(self.switch_study, study_id)

    def sweep_strategy(self, text=None) -> Tab:
        if text is not None:
            self.run_action(self.editor.replace_text, text)
        return self.run_action(self.editor.run_sweep)

    def count_studies(self) -> int:
        return len(self.library.list_user_studies())

    def open_on_new_server(self) -> Tab:
        """Return a tab on the same study and library directory, with nothing cached in memory."""
        return Tab(StudyRepository(self.repository.directory), self.study_id)
