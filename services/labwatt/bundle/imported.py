"""What a bundle records about a model that was trained elsewhere."""

from labwatt.core.record import Record


class ImportRecord(Record):
    """Where an imported model came from, and how its graph was shown to be the same model."""

    # What it was, such as "XGBoost model".
    origin: str
    # The checksum of its file. It is empty for a model that was passed in Python.
    sha256: str
    # The graph was compared with the user's model on this many rows, before any recalibration.
    rows_compared: int
    largest_difference: float
    # The columns of the user's own probabilities with which it was also compared, if any.
    expected_in: tuple[str, ...] = ()
    difference_from_expected: float | None = None
    recalibrated: bool = False

    @property
    def agreement(self) -> str:
        """A sentence that says how closely the graph follows the user's model."""
        sentence = (
            f"On {self.rows_compared:,} rows, the served graph is within "
            f"{self.largest_difference:.1e} of the model's own probabilities"
        )
        if self.difference_from_expected is not None:
            columns = " and ".join(self.expected_in)
            sentence += f", and within {self.difference_from_expected:.1e} of those in {columns}"
        return f"{sentence}{', before it was recalibrated' if self.recalibrated else ''}."
