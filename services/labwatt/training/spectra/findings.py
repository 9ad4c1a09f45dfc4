"""What training on spectra found, beyond what the bundle keeps."""

from dataclasses import dataclass

from labwatt.bundle.spectra import SpectraSpec
from labwatt.core.arrays import Floats
from labwatt.spectra.features import FeatureSet
from labwatt.training.spectra.markers import Marker
from labwatt.training.table.findings import ComparedModels, ModelResult


@dataclass(frozen=True, kw_only=True)
class SpectraFindings(ComparedModels):
    """A spectra task's models, and the evidence that its report presents."""

    spec: SpectraSpec
    # How many spectra the training isolates' rows are the means of.
    training_spectra: int
    # The validation AUROC of logistic regression on each set of features that was tried.
    auroc_by_features: dict[FeatureSet, float]
    # Each class's mean of the 3 Da bins, or for peak lists of the peaks' presence.
    mean_spectra: Floats
    markers: list[Marker]
    # A sentence for the day, and one for the plate, if the outcome goes with it.
    batch_warnings: list[str]

    def shortfalls(self, featured: ModelResult) -> list[str]:
        return [*self.batch_warnings, *super().shortfalls(featured)]
