"""A study together with its data source, and the operations that derive one workspace from another."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pbo_core.config.settings import ReadOptions, Settings
from pbo_core.errors import InputError
from pbo_core.io import Upload
from pbo_core.returns import Returns
from pbo_core.study import rounds
from pbo_core.study.audit_log import AuditLog, StudyMetadata, generate_id
from pbo_core.study.data_source import DataSource
from pbo_core.study.design_recorder import record_lowered_trial_count
from pbo_core.study.spec import Spec
from pbo_core.study.study import Study
from pbo_core.utils.text import format_list, truncate_middle

type NoticeCallback = Callable[[str, str], None]
"""A function that receives the heading and the text of a message for the user."""


@dataclass(frozen=True)
class Attachment:
    """Text and files that the library stores with a study for its caller, and does not interpret."""

    values: Mapping[str, str | None] = field(default_factory=dict)
    files: tuple[Upload, ...] = ()


@dataclass(eq=False)
class Workspace:
    source: DataSource
    study: Study
    attachment: Attachment = field(default_factory=Attachment)

    @classmethod
    def from_source(
        cls,
        source: DataSource,
        inherited_spec: Spec,
        file_spec: Spec | None = None,
        declared_design: dict[str, Any] | None = None,
        on_notice: NoticeCallback | None = None,
    ) -> Self:
        """Return a new study with a new audit log. `declared_design` was declared before this data was seen."""
        spec, audit_log = _replace_design(inherited_spec, file_spec), AuditLog(declared_design=declared_design)
        returns = source.read_returns()
        return cls._create_with_fallback(
            source, returns, spec, file_spec, audit_log, source.create_metadata(returns), on_notice
        )

    @classmethod
    def from_study_file(cls, file: Upload, stored_study: Study) -> Self:
        """Return `stored_study`, which was loaded from `file`, with its id, audit log and decision."""
        return cls(DataSource((file,), stored_study=stored_study), stored_study)

    @classmethod
    def _create_with_fallback(
        cls,
        source: DataSource,
        returns: Returns,
        spec: Spec,
        file_spec: Spec | None,
        audit_log: AuditLog,
        metadata: StudyMetadata,
        on_notice: NoticeCallback | None,
    ) -> Self:
        """Create the study, resetting inherited settings that do not fit `returns`. Those in `file_spec` stay."""
        spec = replace(spec, read_options=source.merged_options)
        try:
            return cls(source, source.create_study(returns, spec, audit_log, metadata))
        except InputError as error:
            inherited_names = [
                name
                for name in spec.settings.explicit_values
                if not (file_spec and name in file_spec.settings.explicit_values)
            ]
            for names in [*([name] for name in inherited_names), inherited_names]:
                with suppress(InputError):
                    study = source.create_study(returns, spec.with_changes(**dict.fromkeys(names)), audit_log, metadata)
                    titles = format_list((Settings.model_fields[name].title for name in names), 20)
                    if on_notice:
                        on_notice("Back to the default.", f"{titles} did not fit this data. {error}")
                    return cls(source, study)
            raise

    def reload_source(
        self, source: DataSource, file_spec: Spec | None = None, on_notice: NoticeCallback | None = None
    ) -> None:
        """Replace the matrix with that of `source`, retaining the study's id and audit log."""
        study = self.study
        reloaded = self._create_with_fallback(
            source,
            source.read_returns(),
            _replace_design(study.spec, file_spec),
            file_spec,
            study.ledger,
            study.metadata,
            on_notice,
        )
        if _is_reference_correction(study, reloaded.study) and study.ledger.declared_key == study.design_key:
            study.ledger.move_declaration(reloaded.study.design_key)
        record_lowered_trial_count(study.ledger, study.analysis, reloaded.study.analysis)
        if reloaded.study.monitor.has_rows_after_freeze:
            study.monitor.record_holdout_opened()
        if study.returns.is_dated:
            study.ledger.last_loaded_date = max(study.ledger.last_loaded_date, study.returns.get_row_label(-1))
        self.source, self.study = source, reloaded.study

    def is_similar_source(self, new_source: DataSource) -> bool:
        return rounds.is_similar_source(self.source, self.study, new_source)

    def inherit_read_options(self, new_source: DataSource) -> DataSource:
        return rounds.inherit_read_options(new_source, self.study, self.source)

    def create_next_round(
        self, source: DataSource, file_spec: Spec | None = None, on_notice: NoticeCallback | None = None
    ) -> Self:
        """Return a round that inherits the spec and audit log. `source` comes from `inherit_read_options`."""
        returns, notice = source.read_returns(), ""
        spec = _apply_overrides(rounds.inherit_spec(self.study, returns), file_spec)
        metadata, additions = rounds.compute_next_round(self.study, source, returns)
        if source.benchmark is not None and returns.benchmark is None:
            notice = (
                f"Round {metadata.round_number} began without a benchmark, because the previous round's "
                f"({truncate_middle(str(source.options.benchmark or 'a series'))}) does not cover its dates."
            )
            additions.add_revision(notice)
            source = source.without_benchmark()
            returns = returns.with_values(returns.values, notes=(*returns.notes, notice))
        source = source.with_changes(inherited_benchmark=None)
        workspace = self._create_with_fallback(source, returns, spec, file_spec, self.study.ledger, metadata, on_notice)
        self.study.ledger.merge_from(additions)
        if notice and on_notice:
            on_notice("No benchmark.", f"{notice} Add one that covers them.")
        return workspace

    def create_copy(self, name: str) -> Self:
        """Return an unfrozen study with the same data and audit log, so that duplicating hides no design tried."""
        return replace(
            self,
            study=self.study.with_spec(self.study.spec, replace(self.study.metadata, id=generate_id(), name=name)),
        )

    @property
    def explicit_keywords(self) -> dict[str, Any]:
        """Every explicit value of the spec, except the read options."""
        return replace(self.study.spec, read_options=ReadOptions()).to_keywords()

    @property
    def memory_bytes(self) -> int:
        """An estimate of the memory in use."""
        fits = self.study.returns.fits or self.study.returns.nested
        files = (*self.attachment.files, *(file for files in self.source.uploads_by_role.values() for file in files))
        return (
            sum(file.in_memory_bytes for file in files)
            + 3 * self.study.returns.values.nbytes
            + (fits.values.nbytes if fits else 0)
            + 64 * self.study.analysis.blocks.n_splits
        )


def _is_reference_correction(old: Study, new: Study) -> bool:
    """Return whether `new` differs from `old` only by having a benchmark, factors or a rate where `old` had none."""
    old_options, new_options = old.spec.read_options, new.spec.read_options
    changed_names = {name for name, value in new_options if value != getattr(old_options, name)}
    return (
        old.settings == new.settings
        and all(name.startswith(("benchmark", "risk_free", "factors")) for name in changed_names)
        and all(getattr(old_options, name) in (None, ()) for name in changed_names)
    )


def _replace_design(spec: Spec, file_spec: Spec | None) -> Spec:
    """Return `spec` with the design and gates of `file_spec`, unless that is a strategy that sets neither."""
    if file_spec and not (
        file_spec.strategy
        and not (file_spec.settings.explicit_values or file_spec.evaluation.explicit_values or file_spec.require)
    ):
        spec = Spec(declarations=spec.declarations).with_changes(n_trials=spec.settings.n_trials)
    return _apply_overrides(spec, file_spec)


def _apply_overrides(spec: Spec, file_spec: Spec | None) -> Spec:
    """Return `spec` with each setting and gate that `file_spec` sets overridden."""
    if file_spec is None:
        return spec
    changes = {
        **file_spec.settings.explicit_values,
        **file_spec.evaluation.explicit_values,
        **file_spec.declarations.explicit_values,
        "require": file_spec.require,
    }
    if file_spec.strategy and changes.get("title") == file_spec.strategy.name:
        changes["title"] = spec.declarations.title or changes["title"]
    return spec.with_overrides(changes)
