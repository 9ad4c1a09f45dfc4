"""What a gateway and its shadow's process send each other.

The gateway sends an `Assignment` and then lists of `CopiedCall`. Each gets a `ShadowProgress`.
"""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from labwatt.bundle.bundle import BundleId
from labwatt.energy.charge import ESTIMATE
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.audit.settings import AuditSettings

# These are the request's id, the caller's name, the number of specimens, the class of the request's
# message, and its bytes. A plain tuple is several times quicker to make and to send than a record.
CopiedCall = tuple[str, str, int, str, bytes]


class ShadowOutcome(StrEnum):
    """What became of a specimen that a shadow was offered. `ShadowStatus` describes each."""

    SCORED = "scored"
    DROPPED = "dropped"
    FAILED = "failed"
    UNMAPPABLE = "unmappable"


@dataclass(frozen=True)
class Assignment:
    """Which version is to score the calls of which other, and where it records its answers."""

    store_root: Path
    live: BundleId
    version: str
    audit: AuditSettings
    energy: EnergySettings


@dataclass
class ShadowProgress:
    """What a shadow's process has done since it last reported."""

    specimens: Counter[ShadowOutcome] = field(default_factory=Counter)
    joules: float = 0.0
    energy_source: str = ESTIMATE
    # Why the last specimen that was not scored was not. It never quotes a caller's data.
    problem: str | None = None


class ShadowStoppedError(Exception):
    """A shadow's process cannot go on. The message says why, and what to do."""
