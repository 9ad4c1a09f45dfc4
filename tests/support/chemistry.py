"""Synthetic tables with gaps and slips, trained in the test's own process."""

import numpy as np

import labwatt
from labwatt.bundle.store import Store
from labwatt.files.options import FileOptions
from labwatt.training.schema.learning import learn_dataset
from tests.support.series import write_csv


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
    (folder / "schema.toml").write_text(schema)
    result = labwatt.train(
        write_table(folder / "train.csv", columns, sick),
        target="Outcome",
        task="chem",
        out=folder / "models",
        schema=folder / "schema.toml",
        quick=True,
        only=only,
    )
    return Store(result.store).bundle("chem", result.version), "\n".join(result.notices)


def blanked(values, chance, random):
    return np.where(random.random(len(values)) < chance, np.nan, values)
