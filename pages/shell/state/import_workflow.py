"""Turning uploads into studies, rounds and corrections, with the questions that arise on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from pages.shell.state.import_request import ImportMode, ImportRequest, PendingImports, is_recoverable
from pages.shell.state.messages import Message
from pages.shell.state.samples import SAMPLE_BY_ID
from pages.shell.state.view_guard import compute_data_key
from pbo_core.errors import AmbiguousInputError, InputError
from pbo_core.io import Upload
from pbo_core.storage.archive import is_study_file, load_unmodified_study
from pbo_core.study.data_source import SERIES_ROLES, DataSource
from pbo_core.study.spec import Spec, parse_spec
from pbo_core.study.workspace import Attachment, NoticeCallback, Workspace
from pbo_core.utils.files import decode_text
from pbo_core.utils.text import format_list, truncate_middle

if TYPE_CHECKING:
    from pages.shell.state.session import Session

type SeriesRole = Literal["benchmark", "risk_free", "factors"]

LIVE_RESULTS_HINT = "If these are the frozen strategy's live results, upload them on Decide, under When to stop."


def _split_files(files: Sequence[Upload]) -> tuple[Spec | None, DataSource]:
    """Return the spec among `files`, and a source of the others with that spec's read options and strategy."""
    spec_files = [file for file in files if file.name.lower().endswith((".yaml", ".yml"))]
    if len(spec_files) > 1 or (len(files) > 1 and any(map(is_study_file, files))):
        raise InputError(
            f"Cannot open {format_list(file.name for file in files)} together. "
            "Upload a study file on its own, and at most one spec with the data."
        )
    if not spec_files:
        return None, DataSource(tuple(files))
    spec = parse_spec(decode_text(spec_files[0].data))
    benchmark, risk_free = (
        next((file for file in files if file.name == name), None)
        for name in (spec.read_options.benchmark, spec.read_options.risk_free)
    )
    factors = tuple(file for file in files if file.name in spec.read_options.factors)
    data_files = tuple(file for file in files if file not in (benchmark, risk_free, *factors, spec_files[0]))
    return spec, DataSource(
        data_files, spec.read_options, spec.strategy, benchmark=benchmark, risk_free=risk_free, factors=factors
    )


def _attach_series(source: DataSource, role: SeriesRole, files: Sequence[Upload]) -> DataSource:
    """Return `source` with `files` added to its factors, or with the single file as its benchmark or its rates."""
    if role == "factors":
        return source.with_factor_files(files)
    if len(files) > 1:
        raise InputError(f"`{role}` received {len(files)} files; expected one. Upload a single file.")
    return source.with_read_options(**{role: files[0].name, f"{role}_kind": None}).with_changes(**{role: files[0]})


def _is_readable_as_backtest(source: DataSource) -> bool:
    """Return whether `source` can be read as results, possibly after a question. Open-high-low-close bars cannot."""
    try:
        source.read_returns()
    except InputError as error:
        return isinstance(error, AmbiguousInputError)
    return True


@dataclass
class ImportWorkflow:
    """Actions that read new data, or read the active study's data again."""

    session: Session
    pending_imports: PendingImports = field(default_factory=PendingImports)

    @property
    def pending(self) -> ImportRequest | None:
        """The request to prompt for: a correction of the active study, or else the waiting upload."""
        pending = self.pending_imports
        if pending.correction and pending.correction_data_key == compute_data_key(self.session.study):
            return pending.correction
        return pending.upload

    # New data

    def import_files(self, files: Sequence[Upload]) -> None:
        """Import a study file, or any combination of data, prices and one spec."""
        session = self.session
        with session.capture_errors("Not opened."):
            file_spec, source = _split_files(files)
            if is_study_file(files[0]):
                workspace = Workspace.from_study_file(files[0], load_unmodified_study(files[0]))
                session.switch_study(session.repository.import_workspace(workspace))
                session.repository.record_prior_results(workspace.study)
            elif file_spec and source.strategy:
                session.editor.replace_text(source.strategy.text)
                editor_prices = session.editor.state.prices if session.sample else session.editor.prices
                self.import_sweep(file_spec, source.with_changes(data=source.data or editor_prices))
            elif file_spec and not source.data:
                self._apply_spec(file_spec, source)
            elif file_spec or not source.is_price_data or source.table.kind:
                self._start_upload(ImportRequest(source, "new", file_spec))
            elif _is_readable_as_backtest(source):
                self._start_upload(ImportRequest(source, "prices_or_backtest"))
            else:
                self._use_as_prices(files)

    def _use_as_prices(self, files: Sequence[Upload]) -> None:
        session = self.session
        session.editor.update_state(prices=tuple(files))
        text = "It is kept as prices. To use it, open Data, then Sweep a strategy."
        hint = f" {LIVE_RESULTS_HINT}" if session.study.frozen else ""
        session.message = Message(f"{truncate_middle(files[0].name)}.", text + hint, "open")

    def import_round(self, parent_id: str, files: Sequence[Upload]) -> None:
        """Import `files` as the next round of `parent_id`. A sweep's round may omit its prices or its strategy."""
        with self.session.capture_errors("Not opened."):
            (file_spec, source), parent_source = _split_files(files), self._open_parent(parent_id).source
            if source.strategy and not source.data and parent_source.strategy:
                source = source.with_changes(data=parent_source.data)
            if not source.data or is_study_file(files[0]):
                raise InputError(
                    f"A round needs new results or prices, but received {format_list(file.name for file in files)}. "
                    "Upload the data file."
                )
            if parent_source.strategy and not source.strategy and source.is_price_data:
                source = source.with_changes(strategy=parent_source.strategy)
            self._start_upload(self._convert_to_round(ImportRequest(source, "new", file_spec, parent_id)))

    def import_sweep(self, file_spec: Spec, source: DataSource) -> None:
        """Run the sweep in `source`. On the active sweep's prices, an edited strategy starts a round."""
        if not source.data:
            raise InputError(
                "`strategy` needs prices, but no price file was given. "
                "Upload a price file with it, or add one on the Data page."
            )
        workspace, request = self.session.workspace, ImportRequest(source, "new", file_spec)
        if not (workspace.source.strategy and source.data == workspace.source.data):
            self._start_upload(request)
        elif self.session.sample:
            self._start_upload(replace(request, source=workspace.inherit_read_options(source), mode="separate"))
        elif workspace.source.strategy.text != (source.strategy and source.strategy.text):
            self._start_upload(self._convert_to_round(replace(request, parent_id=workspace.study.id)))

    # Corrections to the active study

    def _apply_spec(self, file_spec: Spec, spec_source: DataSource) -> None:
        source = self.session.source
        changed_options = {
            name: value
            for name, value in file_spec.read_options.explicit_values.items()
            if value != getattr(source.stored_options, name)
        }
        # Replacing a series resets its kind, so the spec's kind applies even if it equals the previous one.
        kind_names = [f"{role}_kind" for role in SERIES_ROLES if role in changed_options]
        changed_options |= {name: getattr(file_spec.read_options, name) for name in kind_names}
        source = source.with_read_options(**changed_options)
        source = source.with_changes(
            benchmark=spec_source.benchmark or source.benchmark, risk_free=spec_source.risk_free or source.risk_free
        ).with_factor_files(spec_source.uploads_by_role["factors"])
        self._process_request(ImportRequest(source, "correction", file_spec))

    def correct_read_options(self, **options: Any) -> None:
        """Read the active study's data again with `options`."""
        with self.session.capture_errors():
            self._process_request(ImportRequest(self.session.source.with_read_options(**options), "correction"))

    def set_turnover(self, files: Sequence[Upload]) -> None:
        """Attach `files` as the turnover matrix, or remove it if `files` is empty."""
        with self.session.capture_errors():
            source = self.session.source.with_changes(turnover=tuple(files) or None)
            self._process_request(ImportRequest(source, "correction"))

    def set_series(self, role: SeriesRole, files: Sequence[Upload]) -> None:
        with self.session.capture_errors():
            self._process_request(ImportRequest(_attach_series(self.session.source, role, files), "correction"))

    # The pending request

    def choose_parent(self, parent_id: str) -> None:
        if request := self.pending_imports.upload:
            self._store_pending(replace(request, parent_id=parent_id))

    def choose_mode(self, mode: ImportMode) -> None:
        """Import the waiting upload in `mode`, such as a new round or a separate study."""
        if request := self.pending_imports.upload:
            with self.session.capture_errors("Not opened."):
                is_round = mode == "round"
                self._process_request(self._convert_to_round(request) if is_round else replace(request, mode=mode))

    def choose_prices(self) -> None:
        """Use the waiting upload as the strategy editor's prices."""
        if request := self.pending_imports.upload:
            self._remove_pending(request)
            self._use_as_prices(request.source.uploads_by_role["data"])

    def submit_pending(self, **options: Any) -> None:
        """Import the pending data, with `options` added to its read options."""
        if request := self.pending:
            with self.session.capture_errors():
                self._process_request(replace(request, source=request.source.with_read_options(**options)))

    def preview_pending(self, **options: Any) -> None:
        """Read the pending data with `options`, but leave it pending, since the user may map more columns."""
        if request := self.pending:
            with self.session.capture_errors():
                self._preview_request(replace(request, source=request.source.with_read_options(**options)))

    def set_pending_series(self, role: SeriesRole, files: Sequence[Upload]) -> None:
        if request := self.pending:
            with self.session.capture_errors():
                self._preview_request(replace(request, source=_attach_series(request.source, role, files)))

    def discard_pending(self) -> None:
        if request := self.pending:
            self._remove_pending(request)

    def _preview_request(self, request: ImportRequest) -> None:
        request = replace(request, has_manual_options=True)
        try:
            self._store_pending(replace(request, returns=request.source.read_returns(), error=None))
        except InputError as error:
            self._store_pending(request.with_error(error))

    def _store_pending(self, request: ImportRequest) -> None:
        pending = self.pending_imports
        if request.mode == "correction":
            pending.correction, pending.correction_data_key = request, compute_data_key(self.session.study)
        else:
            pending.upload, pending.correction = request, None

    def _remove_pending(self, request: ImportRequest) -> None:
        self.pending_imports.correction = None
        if request.mode != "correction":
            self.pending_imports.upload = None

    # Processing

    def _open_parent(self, parent_id: str) -> Workspace:
        if (parent := self.session.repository.open_workspace(parent_id)) is None:
            raise InputError("The study that this round continues was deleted. Choose another, or a separate study.")
        return parent

    def _convert_to_round(self, request: ImportRequest) -> ImportRequest:
        source = self._open_parent(request.parent_id).inherit_read_options(request.source)
        return replace(request, source=source, mode="round")

    def _start_upload(self, request: ImportRequest) -> None:
        """Process new data. A tab has one waiting upload, so report any other that it replaces."""
        replaced = self.pending_imports.upload
        self._process_request(request)
        if replaced and replaced.source.file_names != request.source.file_names:
            name = truncate_middle(replaced.source.name)
            self.session.add_notice("Replaced.", f"{name} was waiting to be opened, and the new upload replaced it.")

    def _process_request(self, request: ImportRequest) -> None:
        """Complete `request`, or store it as pending if it needs input from the user."""
        session, notices = self.session, list[tuple[str, str]]()
        if request.mode == "prices_or_backtest":
            self._store_pending(request)
            return
        # Checked on every attempt, since a file may prove similar only after its columns have been mapped.
        if request.mode == "new" and (parent_id := session.library.find_similar_study(request.source)):
            self._store_pending(replace(request, mode="undecided", parent_id=parent_id))
            return
        try:
            self._complete_request(request, lambda heading, text: notices.append((heading, text)))
        except InputError as error:
            # A failed correction is rejected, unless an answer or more column mapping could complete it.
            if request.mode == "correction" and not (
                is_recoverable(error) or request.error or request.has_manual_options
            ):
                raise
            if request.mode == "round" and session.repository.get_study_name(request.parent_id) is None:
                request = replace(request, mode="undecided")
                session.add_notice("Not opened.", str(error))
            self._store_pending(request.with_error(error))
        else:
            self._remove_pending(request)
            for heading, text in notices:
                session.add_notice(heading, text)

    def _complete_request(self, request: ImportRequest, on_notice: NoticeCallback) -> None:
        if request.mode == "correction":
            self.session.workspace.reload_source(request.source, request.file_spec, on_notice)
        elif request.mode == "round":
            parent = self._open_parent(request.parent_id)
            self._add_study(parent.create_next_round(request.source, request.file_spec, on_notice))
        else:
            self._create_separate_study(request, on_notice)

    def _create_separate_study(self, request: ImportRequest, on_notice: NoticeCallback) -> None:
        """Add a study with the declaration and settings that were made on samples, and reset those samples."""
        session = self.session
        declared = session.library.find_declared_sample()
        active = session.workspace if session.sample else None
        samples = [sample for sample in dict.fromkeys((declared, active)) if sample]
        keywords: dict[str, Any] = {}
        for sample in samples:
            presets = {} if sample is declared else SAMPLE_BY_ID[sample.study.id].settings
            keywords |= {name: value for name, value in sample.explicit_keywords.items() if presets.get(name) != value}
        # These describe the sample's trials, and would pass for facts that the user stated about the upload.
        keywords.pop("n_trials", None)
        if keywords.get("search") == "fixed":
            del keywords["search"]
        declared_design = declared.study.ledger.declared_design if declared else None
        spec = Spec().with_changes(**keywords)
        workspace = Workspace.from_source(request.source, spec, request.file_spec, declared_design, on_notice)
        if session.study.frozen and workspace.study.returns.candidate_count == 1:
            hint = f"Choose {truncate_middle(session.study.name)} under Current study to go back. {LIVE_RESULTS_HINT}"
            on_notice("Opened as a new study.", hint)
        self._add_study(workspace)
        if active and active.attachment != Attachment():
            workspace.attachment = active.attachment
        if declared and declared is not active:
            on_notice(
                "Declared.",
                f"This study has the validation settings that you declared on the sample {declared.study.name}.",
            )
        for sample in samples:
            session.repository.delete_study(sample.study.id)

    def _add_study(self, workspace: Workspace) -> None:
        session = self.session
        session.repository.add_workspace(workspace)
        session.repository.record_prior_results(workspace.study)
        session.editor.move_state_to(workspace)
        session.switch_study(workspace.study.id)
