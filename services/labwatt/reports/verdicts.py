"""What every verification says, whether it judged specimens or microscope fields."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from labwatt.evaluation.acceptance import Check
from labwatt.evaluation.figure import Figure, plain_figures
from labwatt.files.provenance import Provenance
from labwatt_client import pb


def figures_of(model: pb.Model) -> dict[str, Figure]:
    """Returns the held-out figures that the model's bundle gives."""
    figures = model.figures.items()
    return {name: Figure(value=f.value, low=f.low, high=f.high) for name, f in figures}


@dataclass(frozen=True, repr=False, kw_only=True)
class ModelVerdict:
    """Whether one model meets a site's limits."""

    model: pb.Model
    checks: list[Check]
    # With `against`, this is the model of the other version that it was compared with.
    compared_with: str = ""

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def failed_checks(self) -> list[Check]:
        """The limits that the model misses."""
        return [check for check in self.checks if not check.passed]

    @property
    def passed(self) -> bool:
        """Whether the model meets every limit."""
        return not self.failed_checks

    @cached_property
    def bundle_figures(self) -> dict[str, Figure]:
        """The figures that training reported, to set beside the site's."""
        return figures_of(self.model)

    def verdict_summary(self) -> dict[str, object]:
        """Returns the verdict and the bundle's figures as plain values, ready for JSON."""
        return {
            "model": self.name,
            "passed": self.passed,
            "failed_checks": [str(check) for check in self.failed_checks],
            "bundle_figures": plain_figures(self.bundle_figures),
        }

    def __repr__(self) -> str:
        if self.passed:
            return f"{self.name} meets the limits"
        return f"{self.name} fails {'; '.join(map(str, self.failed_checks))}"


Judged = TypeVar("Judged", bound=ModelVerdict)


@dataclass(frozen=True, repr=False, kw_only=True)
class VersionVerdict(Generic[Judged]):
    """Which of a version's models meet a site's limits, and what they were judged on."""

    task: pb.Task
    # The default model comes first.
    models: list[Judged]
    # The version that it was compared with, if any.
    against: pb.Task | None
    # The store or the server that answered.
    source: str
    provenance: Provenance
    notices: list[str]

    @property
    def accepted(self) -> list[str]:
        """The names of the models that meet every limit."""
        return [each.name for each in self.models if each.passed]

    @property
    def passed(self) -> bool:
        """Whether every model meets every limit."""
        return all(each.passed for each in self.models)

    @property
    def sha256_by_file(self) -> dict[str, str]:
        """The checksum of each table or folder that was read, by its name."""
        return self.provenance.sha256_by_file

    def verdict_summary(self) -> dict[str, object]:
        """Returns the verdict, and what it is about, as plain values that are ready for JSON."""
        return {
            "task": self.task.name,
            "version": self.task.version,
            "passed": self.passed,
            "sha256": self.task.sha256,
            "sha256_by_file": self.sha256_by_file,
        }
