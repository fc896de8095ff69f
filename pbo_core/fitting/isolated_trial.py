"""The trial that the user's `backtest` receives, through which only suggestions reach the search."""

from typing import Any

lazy import optuna

CONSTRAINT_REMEDY = (
    "Raise optuna.TrialPruned for invalid parameters, and put any limit on results in `objective`, which receives only "
    "the training bars."
)


class IsolatedTrial:
    """A proxy of an Optuna trial. The backtest sees the test rows, so nothing that it records may reach a sampler."""

    def __init__(self, trial: optuna.trial.BaseTrial) -> None:
        self._trial = trial
        self.user_attrs: dict[str, Any] = {}
        self.is_number_read = False
        self.rejected_name: str | None = None
        """The unsupported attribute that was accessed. It is recorded because the backtest may catch the error."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("suggest_") or name in ("params", "distributions"):
            return getattr(self._trial, name)
        if name in ("study", "storage", "set_constraint", "constraints"):
            self.rejected_name = name
        raise AttributeError(f"`trial.{name}` is not available in `optimize`.")

    @property
    def number(self) -> int:
        self.is_number_read = True
        return self._trial.number

    def set_user_attr(self, key: str, value: Any) -> None:
        self.user_attrs[key] = value

    def report(self, value: float, step: int) -> None:
        """Discard `value`. TPE would rank pruned trials by it."""

    def should_prune(self) -> bool:
        return False
