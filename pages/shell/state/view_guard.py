"""Optimistic concurrency for one tab: an action runs only on the study and settings that its widget displayed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import RLock
from typing import TYPE_CHECKING

from pages.shell.state.messages import Message
from pbo_core.study.design_recorder import hash_settings
from pbo_core.study.study import Study

if TYPE_CHECKING:
    from pages.shell.state.session import Session

DROPPED_ACTION_MESSAGE = Message(
    "Your last action was not applied.",
    "The study that this tab showed was changed, deleted or replaced before your upload, edit or download arrived. "
    "Check the study below, and repeat the action if it still applies.",
)


def compute_data_key(study: Study) -> object:
    """Return a value that identifies `study` and its data, including the benchmark and the read options."""
    return study.id, study.returns.sha256, hash_settings(study.returns, {}), study.spec.read_options


@dataclass
class ViewGuard:
    """A version number for the tab's view, which every change except the tab's own edits increments."""

    session: Session
    version: int = 0
    rendered_state: object = None
    """The state of the active study at the start of the last script run."""
    _expected_state: object = None
    """`rendered_state` plus this tab's later edits, so that two edits in quick succession both apply."""
    _has_dropped_action: bool = False
    lock: RLock = field(default_factory=RLock)
    """Held during an action, which outlives a superseded script run, so that the active study cannot switch."""

    def _read_state(self) -> object:
        """Return a comparable snapshot of the active study, or None if it was deleted or cannot be opened.

        It omits the designs tried, which grow whenever any tab displays a related study.
        """
        try:
            workspace = self.session.open_workspace(self.session.study_id)
            study = workspace.study
            decisions = study.ledger.declared_design, study.frozen, study.monitor.live_results
            return study.metadata, study.spec, compute_data_key(study), workspace.attachment, decisions
        except Exception:  # `Session.resolve_active_study` reports the failure.
            return None

    def _update_version(self) -> None:
        if (state := self._read_state()) != self._expected_state:
            self.version, self._expected_state = self.version + 1, state

    def start_render(self, has_switched: bool) -> None:
        """Record the state that this script run displays, and report an action that was dropped since the last.

        If the tab `has_switched` study, the session's message is about the new study, so the report retains it.
        """
        self._update_version()
        self.rendered_state = self._expected_state
        if self._has_dropped_action:
            report = DROPPED_ACTION_MESSAGE
            if has_switched:
                note = f" {message.heading} {message.text}" if (message := self.session.message) else ""
                text = "You made it while this tab was opening the study below. Repeat it if it applies to this study."
                report = replace(report, text=text + note)
            self._has_dropped_action, self.session.message = False, report

    def run_slow_action(self, action: Callable[[], None]) -> None:
        """Run `action`. If it opens another study, drop the edits that were made on the previous one meanwhile."""
        requested_id = self.session.requested_study_id
        try:
            action()
        finally:
            self.version += self.session.requested_study_id != requested_id

    def is_outdated(self) -> bool:
        return self._read_state() != self.rendered_state

    def bind_action[**P](self, action: Callable[P, object]) -> Callable[P, None]:
        """Return a callback that runs `action` if `version` is still the current one, and otherwise drops it."""
        bound_version = self.version

        def run_action(*args: P.args, **kwargs: P.kwargs) -> None:
            with self.lock:
                self._update_version()
                if self.version != bound_version:
                    self._has_dropped_action = True
                    return
                try:
                    action(*args, **kwargs)
                except Exception as error:  # One that escaped a widget callback would abort the whole page.
                    self.session.report_error("Not changed.", error)
                finally:
                    self._expected_state = self._read_state()

        return run_action
