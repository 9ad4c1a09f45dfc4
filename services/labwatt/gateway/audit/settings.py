"""Where the audit log is kept, and for how long."""

from pathlib import Path

from pydantic import Field

from labwatt.core.record import Record
from labwatt.service.state_folder import state_folder

FORMAT_VERSION = 2
FILE_PATTERN = "audit-*.jsonl"
# A file of format 2 says so in its name, so that stripping its chain does not make it format 1.
CHAINED_SUFFIX = ".chained.jsonl"


class AuditLocation(Record, title="Audit"):
    """Where the audit log is."""

    audit_dir: Path | None = Field(
        None,
        description="The audit log's folder; by default labwatt/audit in ~/.local/state.",
        json_schema_extra={"env": "LABWATT_AUDIT_DIR"},
    )

    @property
    def folder(self) -> Path:
        """The folder that was named, or else the default one."""
        return self.audit_dir or state_folder("audit")


class LogOptions(AuditLocation, title="Audit"):
    """Where the audit log is, and the keys that confirm its records."""

    audit_key_file: list[Path] | None = Field(
        None, description="Use this key, not those in the audit folder. Repeat it for each key."
    )


class AuditSettings(AuditLocation, title="Audit"):
    """How a gateway writes the audit log."""

    audit_key_file: Path | None = Field(
        None, description="The secret that keys digests; by default one made in the audit folder."
    )
    audit: bool = Field(True, description="Record every answer before it leaves.")
    # A process appends to a file for a day, so a shorter retention could delete one in use.
    audit_retention_days: float | None = Field(
        None,
        ge=2,
        description="Delete audit files older than this, 2 or more; by default none is deleted.",
    )

    @property
    def key_file(self) -> Path:
        """The key that was named, or else the one in the audit folder."""
        return self.audit_key_file or self.folder / "digest.key"
