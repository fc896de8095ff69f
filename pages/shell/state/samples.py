"""The sample studies and example strategies that ship with the product."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pbo_core.io import Upload
from pbo_core.study.audit_log import StudyMetadata
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import Spec, parse_spec
from pbo_core.study.workspace import Workspace

SAMPLE_DIRECTORY = Path(__file__).resolve().parents[3] / "sample_data"
STRATEGY_EXAMPLES = {"Trend": "trend.yaml", "Breakout": "breakout.yaml", "Pullback": "pullback.yaml"}


@dataclass(frozen=True)
class Sample:
    title: str
    description: str
    filename: str
    strategy_filename: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    end: str | None = None
    """The last date before the holdout."""

    @property
    def id(self) -> str:
        return f"sample-{Path(self.filename).stem}"

    def create_workspace(self) -> Workspace:
        file_spec = parse_spec(read_sample_text(self.strategy_filename)) if self.strategy_filename else Spec()
        options = file_spec.read_options.with_changes(end=self.end)
        source = DataSource((read_sample_file(self.filename),), options, file_spec.strategy)
        spec = Spec(source.options).with_changes(**self.settings)
        return Workspace(
            source, source.create_study(source.read_returns(), spec, None, StudyMetadata(self.title, self.id))
        )


SAMPLES = (
    Sample(
        "EUR/USD trend sweep",
        "Sample: 120 moving-average rules on the European Central Bank's EUR/USD rates, "
        "without carry, and with 2026 held back: a tidy backtest that does not hold up.",
        "eurusd.csv",
        "trend.yaml",
        end="2025-12-31",
    ),
    Sample(
        "Teaching table",
        "Sample, synthetic: four candidates over six blocks, small enough to check by hand. "
        "Each in-sample winner owes its lead to a block or two, so it nearly always ranks low on the others.",
        "teaching.csv",
        settings={"n_blocks": 6, "objective": "mean"},
    ),
    Sample(
        "Pure noise",
        "Sample, synthetic: 50 candidates with no skill at all. It shows how good the best of them still looks.",
        "noise.csv",
    ),
    Sample(
        "Planted edge",
        "Sample, synthetic: 49 candidates with no skill, and variant_17, which was given a Sharpe of 2. "
        "It shows what a real edge looks like.",
        "planted_edge.csv",
    ),
    Sample(
        "Optimizer on noise",
        "Sample, synthetic: all 120 trials of a genetic search on a market that nothing predicts. "
        "Set Search to Fixed to see it mistaken for a profit.",
        "optimizer_noise.csv",
    ),
    Sample(
        "Six currencies",
        "Sample: 20 moving-average rules, each traded on six of the European Central Bank's euro rates, without carry. "
        "Decide compares that with choosing a currency.",
        "currencies.csv",
        "currencies.yaml",
    ),
)
SAMPLE_BY_ID = {sample.id: sample for sample in SAMPLES}


def read_sample_file(filename: str) -> Upload:
    return Upload(filename, (SAMPLE_DIRECTORY / filename).read_bytes())


def read_sample_text(filename: str) -> str:
    return (SAMPLE_DIRECTORY / filename).read_text("utf-8")
