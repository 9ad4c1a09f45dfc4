"""How every training begins: its options, the store that it will add to, and its notices."""

from collections.abc import Sequence

from labwatt.bundle.store import Store
from labwatt.core.progress import Progress
from labwatt.energy.settings import EnergySettings
from labwatt.files.provenance import Provenance
from labwatt.training.options import JobOptions


class TrainingJob:
    """One run of a trainer. It is also the run's `Progress`, and remembers every notice."""

    def __init__(
        self, options: JobOptions, energy: EnergySettings, display: Progress, provenance: Provenance
    ) -> None:
        """Raises `InputError` now, and not after training, if the version could not be stored."""
        self.options = options
        self.energy = energy
        self.provenance = provenance
        self.store = Store(options.out)
        self.store.check_can_add(options.task)
        self._display = display
        self._in_report_by_notice: dict[str, bool] = {}

    def step(self, text: str, done: int = 0, total: int | None = None) -> None:
        """Tells the user what is happening now."""
        self._display.step(text, done, total)

    def notice(self, text: str, *, in_report: bool = True) -> None:
        """Tells the user something once, however many folds or models meet it.

        The report is stored in the bundle, so a notice that identifies a patient must stay out of
        it. So should one that the report shows in another form.
        """
        if text not in self._in_report_by_notice:
            self._in_report_by_notice[text] = in_report
            self._display.notice(text)

    @property
    def notices(self) -> Sequence[str]:
        """Every notice so far, in order."""
        return list(self._in_report_by_notice)

    @property
    def report_notices(self) -> Sequence[str]:
        """The notices that the report lists."""
        return [text for text, in_report in self._in_report_by_notice.items() if in_report]
