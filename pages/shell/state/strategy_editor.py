"""The strategy text and price files that a sweep runs on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pages.shell.state.import_request import is_recoverable
from pages.shell.state.samples import SAMPLES, STRATEGY_EXAMPLES, read_sample_file, read_sample_text
from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError
from pbo_core.io import Upload, load_price_table
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import parse_strategy
from pbo_core.study.workspace import Attachment, Workspace

if TYPE_CHECKING:
    from pages.shell.state.session import Session


@dataclass(frozen=True)
class EditorState:
    """The unfinished strategy that is stored with a study."""

    text: str | None = None
    replaced_text: str | None = None
    """The typed text that an example or a file replaced, for undo."""
    prices: tuple[Upload, ...] = ()

    def to_attachment(self) -> Attachment:
        values = {"text": self.text, "replaced": self.replaced_text}
        return Attachment({key: text for key, text in values.items() if text is not None}, self.prices)


@dataclass
class StrategyEditor:
    """Actions on the active workspace's `EditorState`."""

    session: Session

    @property
    def state(self) -> EditorState:
        attachment = self.session.workspace.attachment
        return EditorState(attachment.values.get("text"), attachment.values.get("replaced"), attachment.files)

    @property
    def text(self) -> str:
        """The edited strategy YAML, or else the active sweep's, or else the first example's."""
        edited_text, sweep = self.state.text, self.session.study.returns.sweep
        if edited_text is not None:
            return edited_text
        return sweep.text if sweep else read_sample_text(STRATEGY_EXAMPLES["Trend"])

    @property
    def prices(self) -> tuple[Upload, ...]:
        """The price files that `run_sweep` uses. Only a sample falls back on the sample prices."""
        workspace = self.session.workspace
        sweep_prices = workspace.source.uploads_by_role["data"] if workspace.source.strategy else ()
        prices = self.state.prices or sweep_prices
        return prices or ((read_sample_file(SAMPLES[0].filename),) if self.session.sample else ())

    def update_state(self, **changes: Any) -> None:
        with self.session.capture_errors():
            self.session.workspace.attachment = replace(self.state, **changes).to_attachment()

    def set_prices(self, files: Sequence[Upload]) -> None:
        """Use `files` as the prices, unless no read option could make them readable. The sweep asks any question."""
        with self.session.capture_errors("Not used as prices."):
            try:
                load_price_table(tuple(files), ReadOptions())
            except InputError as error:
                if not is_recoverable(error):
                    raise
            self.update_state(prices=tuple(files))

    def replace_text(self, text: str) -> None:
        """Set the strategy YAML to `text`, and retain the user's previous text for undo."""
        is_recoverable = self.text in (text, *map(read_sample_text, STRATEGY_EXAMPLES.values()))
        self.update_state(text=text, replaced_text=self.state.replaced_text if is_recoverable else self.text)

    def move_state_to(self, workspace: Workspace) -> None:
        """Reset the editor if the new `workspace` is a sweep of its text, and give that one the text for undo."""
        if workspace.source.strategy and workspace.source.strategy.text == self.text:
            workspace.attachment = EditorState(replaced_text=self.state.replaced_text).to_attachment()
            self.session.workspace.attachment = Attachment()

    def run_sweep(self) -> None:
        with self.session.capture_errors("Not run."):
            strategy, spec = parse_strategy(self.text)
            self.session.imports.import_sweep(spec, DataSource(self.prices, spec.read_options, strategy))
