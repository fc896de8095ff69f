"""The state of one browser tab: its active study, and the message about its last action."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pages.shell.state.import_workflow import ImportWorkflow
from pages.shell.state.library_actions import LibraryActions
from pages.shell.state.live_upload import LiveUpload
from pages.shell.state.messages import Message, report_failure
from pages.shell.state.samples import SAMPLE_BY_ID, Sample
from pages.shell.state.strategy_editor import StrategyEditor
from pages.shell.state.view_guard import ViewGuard
from pbo_core.errors import InputError
from pbo_core.storage.frozen_names import validate_frozen_name
from pbo_core.storage.repository import StudyRepository
from pbo_core.study.analysis import NON_DESIGN_SETTINGS
from pbo_core.study.data_source import DataSource
from pbo_core.study.study import Study
from pbo_core.study.workspace import Workspace


class Session:
    """One tab's active study and the workflows that act on it. A failed action leaves the active study open."""

    def __init__(self, repository: StudyRepository, is_logged_in: bool = False) -> None:
        self.repository = repository
        self.is_logged_in = is_logged_in
        """Whether `repository` is the account's library, and not the browser's own."""
        self.study_id = ""
        self.requested_study_id: str | None = None
        """The study that the next `resolve_active_study` activates."""
        self.message: Message | None = None
        self._last_workspace: Workspace | None = None
        self.view = ViewGuard(self)
        self.imports = ImportWorkflow(self)
        self.editor = StrategyEditor(self)
        self.live_upload = LiveUpload(self)
        self.library = LibraryActions(self)

    @property
    def workspace(self) -> Workspace:
        """The active workspace or, if it was deleted during this script run, its last state, which is never saved."""
        try:
            self._last_workspace = self.open_workspace(self.study_id)
        except LookupError:
            if self._last_workspace is None:
                raise
        return self._last_workspace

    @property
    def study(self) -> Study:
        return self.workspace.study

    @property
    def source(self) -> DataSource:
        return self.workspace.source

    @property
    def sample(self) -> Sample | None:
        """The active sample, or None if the active study is the user's."""
        return SAMPLE_BY_ID.get(self.study_id)

    def switch_study(self, study_id: str) -> None:
        """Request that the next `resolve_active_study` activate `study_id`."""
        self.requested_study_id, self.message = study_id, None

    def resolve_active_study(self, url_study_id: str | None = None) -> None:
        """Activate the first study that opens: requested or in the URL, then current, last saved, or a sample.

        Widget callbacks run before this method, so an edit submitted together with a switch applies to the study
        that was on screen.
        """
        previous_id, is_switch_requested = self.study_id, self.requested_study_id is not None
        target_id = self.requested_study_id or url_study_id or previous_id
        self.requested_study_id = None
        if target_id and not self._try_activate(target_id) and self.message is None:
            cause = "another library" if self.is_logged_in else "a library that this browser has not logged in to"
            self.message = Message("No such study.", f"It was deleted, or it is in {cause}.", "open")
        if not (self.study_id and self._try_activate(self.study_id)):
            last_saved = sorted(self.library.list_user_studies(), key=lambda listing: -listing.saved_at)[:1]
            any(map(self._try_activate, [*(listing.metadata.id for listing in last_saved), *SAMPLE_BY_ID]))
        if self.study_id != previous_id:
            self.live_upload = LiveUpload(self)
        self.view.start_render(is_switch_requested)

    def _try_activate(self, study_id: str) -> bool:
        try:
            workspace = self._find_workspace(study_id)
        except Exception as error:
            self.message = Message("Not opened.", self.report_study_failure(study_id, error))
            return False
        if workspace:
            self.study_id, self._last_workspace = study_id, workspace
        return workspace is not None

    def _find_workspace(self, study_id: str) -> Workspace | None:
        if (workspace := self.repository.open_workspace(study_id)) is None and study_id in SAMPLE_BY_ID:
            workspace = SAMPLE_BY_ID[study_id].create_workspace()
            self.repository.add_workspace(workspace, is_transient=True)
        return workspace

    def open_workspace(self, study_id: str) -> Workspace:
        """Return the workspace of a stored study or a sample. Raise `KeyError` if `study_id` is neither."""
        if (workspace := self._find_workspace(study_id)) is None:
            raise KeyError(study_id)
        return workspace

    def resume_from(self, other: Session) -> None:
        """Adopt the active study, pending import and message of `other`, this tab's session before a reload."""
        self.study_id, self.requested_study_id = other.study_id, other.requested_study_id or other.study_id
        self.imports.pending_imports, self.message = other.imports.pending_imports, other.message

    def report_study_failure(self, study_id: str, error: Exception) -> str:
        """Call `report_failure` with the name of `study_id`, without opening that study."""
        sample = SAMPLE_BY_ID.get(study_id)
        return report_failure(sample.title if sample else self.repository.get_study_name(study_id) or study_id, error)

    def add_notice(self, heading: str, text: str) -> None:
        """Set `message` or, if there already is one, append to it."""
        message = self.message
        self.message = replace(message, text=f"{message.text} {text}") if message else Message(heading, text, "open")

    def report_error(self, heading: str, error: Exception, study_id: str | None = None) -> None:
        """Set `message` to `error`, which an action on `study_id`, by default the active study, raised."""
        is_expected = isinstance(error, InputError)
        text = str(error) if is_expected else self.report_study_failure(study_id or self.study_id, error)
        self.message = Message(heading, text)

    @contextmanager
    def capture_errors(self, heading: str = "Not changed.", study_id: str | None = None) -> Iterator[None]:
        """Clear `message`, and convert an exception in the block to a new one."""
        self.message = None
        try:
            yield
        except Exception as error:
            self.report_error(heading, error, study_id)

    def change_settings(self, **settings: Any) -> None:
        with self.capture_errors():
            self.workspace.study = self.study.with_spec(self.study.spec.with_changes(**settings))

    def reset_design(self) -> None:
        """Restore the default design settings, which for a sample include its presets."""
        names = self.study.settings.explicit_values.keys() - {*NON_DESIGN_SETTINGS, "basis", "search"}
        self.change_settings(**dict.fromkeys(names) | (self.sample.settings if self.sample else {}))

    def freeze_study(self, **options: Any) -> None:
        with self.capture_errors("Not frozen."):
            validate_frozen_name(self.repository, self.study.metadata, "Rename this one on the Studies page.")
            self.study.freeze(**options)
