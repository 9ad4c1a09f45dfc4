"""Synthetic tables with gaps and slips, trained in the test's own process."""

import numpy as np

from labwatt.bundle.store import Store
from labwatt.energy.settings import EnergySettings
from labwatt.files.options import FileOptions
from labwatt.training.schema.learning import learn_dataset
from labwatt.training.table.options import EvaluationOptions, SearchOptions
from labwatt.training.table.run import train_table
from tests.support.series import write_csv


class Notices(list):
    """Keeps what training tells its user."""

    def step(self, *_):
        pass

    def notice(self, text):
        self.append(text)

    def __str__(self):
        return "\n".join(self)


def write_table(path, columns, sick):
    """A NaN is written as a blank."""
    cells = [["" if np.isnan(x) else f"{x:.4g}" for x in column] for column in columns.values()]
    outcomes = np.where(sick, "positive", "negative")
    return write_csv(path, [[*columns, "Outcome"], *zip(*cells, outcomes, strict=True)])


def learn(folder, columns, sick, schema=""):
    (folder / "schema.toml").write_text(schema)
    path = write_table(folder / "train.csv", columns, sick)
    return learn_dataset(path, FileOptions(), target="Outcome", schema_file=folder / "schema.toml")


def train(folder, columns, sick, schema="", only="lr"):
    """The bundle of the task `chem` in `folder / "models"`, and what training said."""
    notices = Notices()
    bundle = train_table(
        Store(folder / "models"),
        "chem",
        learn(folder, columns, sick, schema),
        None,
        allowed=(),
        evaluation=EvaluationOptions(),
        search=SearchOptions(quick=True, only=only),
        energy=EnergySettings(),
        progress=notices,
    )
    return bundle, str(notices)


def blanked(values, chance, random):
    return np.where(random.random(len(values)) < chance, np.nan, values)
