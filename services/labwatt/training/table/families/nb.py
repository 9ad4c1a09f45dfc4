"""Naive Bayes, served as a look-up table for each field."""

from labwatt.learners.naive_bayes import NaiveBayesClassifier
from labwatt.training.table.families.dlr import LookUpTables
from labwatt.training.table.family import Family, LabelledRows, Settings


class NaiveBayesFamily(Family):
    """Naive Bayes, which has no settings to tune."""

    name = "nb"
    description = "Naive Bayes"

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        return [{}]

    def fit(self, rows: LabelledRows, settings: Settings) -> LookUpTables:
        return LookUpTables.fit(NaiveBayesClassifier(), rows)


FAMILIES = [NaiveBayesFamily()]
