"""What training an early-warning task found, beyond what the bundle keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from labwatt.bundle.series import SeriesSpec
from labwatt.core.arrays import Integers
from labwatt.evaluation.alarms import Alarms
from labwatt.training.findings import SpecimenFindings
from labwatt.training.series.options import AlarmOptions


@dataclass(frozen=True)
class TechniqueTrial:
    """A model's cross-validated AUROC over all cuts, without and with one technique."""

    model: str
    technique: str
    auroc_without: float
    auroc_with: float
    kept: bool


@dataclass(frozen=True)
class Baseline:
    """A simpler score that the models are compared with, such as NEWS2."""

    name: str
    description: str
    alarms: Alarms


@dataclass(frozen=True, kw_only=True)
class SeriesFindings(SpecimenFindings):
    """An early-warning task's models, and the evidence that its report presents."""

    spec: SeriesSpec
    # Each model's alarms in every hour of the held-out stays.
    alarms: Mapping[str, Alarms]
    baselines: Sequence[Baseline]
    trials: Sequence[TechniqueTrial]
    training_outcomes: Integers
    feature_count: int
    # How the user asked for the alarm to be set.
    alarm: AlarmOptions
    # For each field, the number of training stays in which a reading of it was dropped.
    stays_with_dropped_readings: Mapping[str, int]

    def warnings(self, default_model: str | None) -> list[str]:
        return self.held_out.refusal_notices()
