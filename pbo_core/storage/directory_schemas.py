"""The schemas of a study directory's manifest, `study.json`. As in `schemas`, the field names are the file format."""

from typing import Any

from pbo_core.storage.schemas import Schema, StudyMetadataSchema, VersionedSchema


class OriginalFileSchema(Schema):
    name: str
    path: str
    """The path relative to the study directory."""
    sha256: str


class StoredMatrixSchema(Schema):
    """A subdirectory with the tables and documents of one `Returns`."""

    path: str
    format: int
    """The study file format that they follow."""
    sha256: str
    """The matrix's fingerprint, which covers `matrix.npy`."""
    members: dict[str, str]
    """The SHA-256 of each other file, by name."""


class StoredStudySchema(Schema):
    """The study that corrections start from, if the data came from a study file or from Python."""

    matrix: StoredMatrixSchema
    reading: dict[str, Any]
    with_holdout: StoredMatrixSchema | None


class ListingSchema(VersionedSchema):
    """The manifest fields that list a study, so that a study that cannot be opened can still be listed and deleted."""

    identity: StudyMetadataSchema
    summary: str
    record: str
    """The id of the audit log."""
    created: float
    """The creation time, in seconds since the epoch."""
    has_holdout: bool = False
    reading: dict[str, Any] = {}  # noqa: RUF012
    """The explicit read options, by their documented keywords. `ReadOptions` validates them."""


class CommonManifestSchema(ListingSchema):
    """The fields that both formats have."""

    strategy: str | None
    spec: dict[str, Any]
    """The other explicit settings, by their documented keywords. `Spec` validates them."""


class ManifestSchema(CommonManifestSchema):
    matrix: StoredMatrixSchema
    stored_study: StoredStudySchema | None
    files: dict[str, tuple[OriginalFileSchema, ...]]
    """The original files by role: a field of `DataSource`, or "attachment"."""
    attachment: dict[str, str | None]


class Format1ManifestSchema(CommonManifestSchema):
    editor: dict[str, str | None]
    files: dict[str, tuple[tuple[str, str], ...]]
    """The name and relative path of each original file, by role."""
