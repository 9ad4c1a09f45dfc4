"""A patient's stays are kept on one side, and a field that gives the outcome away is refused."""

import numpy as np
import pandas as pd
import pytest

import labwatt
from labwatt.bundle.store import Store
from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.training.series.cohort import read_cohort
from labwatt.workflows.inputs.series import SeriesInputs
from labwatt.workflows.notices import Notices
from labwatt_client import pb
from tests.support.progress import Silent
from tests.support.series import TARGET, history, write_csv

STAYS_EACH = 3


def patient_of(stay_id):
    return int(stay_id[1:]) // STAYS_EACH


def write(folder, numbers=range(90), heading="MRN", place="outcomes", extra=lambda _: []):
    """Stays whose patient's id is in the outcomes, in a column, or is one of their fields."""
    rows, outcomes = [("id", "time", "field", "value", heading)], [("id", TARGET, heading)]
    for number in numbers:
        stay, patient = f"s{number}", 7000 + number // STAYS_EACH
        ill = patient % 2 == 0
        # A third of the ill show no sign, so that the pulse does not give the outcome away.
        observations = history(ill and number % 3 > 0, number, hours=8) + extra(ill)
        observations += [(0, heading, patient)] if place == "field" else []
        rows += [(stay, *each, patient) for each in observations]
        outcomes.append((stay, "yes" if ill else "no", patient))
    name = f"from-{numbers[0]}"
    path = write_csv(folder / f"{name}.csv", [row[: 5 if place == "column" else 4] for row in rows])
    outcomes = [row[: 3 if place == "outcomes" else 2] for row in outcomes]
    return path, FileOptions(outcomes=write_csv(folder / f"{name}-outcomes.csv", outcomes))


def cohort_of(written, group=None):
    return read_cohort(*written, TARGET, (), Silent(), group)


def test_stays_and_outcomes_may_be_sheets_of_one_workbook(tmp_path):
    stays, files = write(tmp_path, range(30))
    with pd.ExcelWriter(workbook := tmp_path / "ward.xlsx") as writer:
        pd.DataFrame({"Read me": ["An export of one ward"]}).to_excel(writer, sheet_name="Notes")
        for path in (files.outcomes, stays):
            pd.read_csv(path).to_excel(writer, sheet_name=path.stem, index=False)
    cohort, expected = (
        cohort_of((workbook, FileOptions(outcomes=workbook))),
        cohort_of((stays, files)),
    )
    assert (cohort.stays, cohort.patients) == (expected.stays, expected.patients)
    assert cohort.outcomes.tolist() == expected.outcomes.tolist()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("0.0", "yes"), "ids such as '0.0', but none of those in .* such as 's0'"),
        (("s0", ""), "no outcome in"),
    ],
)
def test_outcomes_that_fit_no_stay_say_why(tmp_path, row, message):
    stays, files = write(tmp_path, range(3))
    write_csv(files.outcomes, [("id", TARGET), row])
    with pytest.raises(InputError, match=message):
        cohort_of((stays, files))


def train(folder, written, **options):
    path, files = written
    options |= {"target": TARGET, "task": "ward", "out": folder / "models", "quick": True}
    result = labwatt.train_series(path, outcomes=files.outcomes, **options)
    return Store(result.store).bundle("ward", result.version)


@pytest.mark.parametrize("place", ["outcomes", "column", "field"])
@pytest.mark.parametrize(("heading", "group"), [("MRN", None), ("patient_id", None), ("x", "X")])
def test_no_patient_is_both_trained_and_tested_on(tmp_path, place, heading, group):
    cohort = cohort_of(write(tmp_path, heading=heading, place=place), group)
    trained_on, held_out = ({patient_of(s.id) for s in side.stays} for side in cohort.split())
    assert len(held_out) == 6
    assert not trained_on & held_out


def test_a_group_that_is_nowhere_is_a_mistake(tmp_path):
    with pytest.raises(InputError, match="--group names 'Person'"):
        cohort_of(write(tmp_path), "Person")


@pytest.mark.parametrize(
    "leak",
    [
        lambda ill: [(7, "Care", "comfort" if ill else "full")],
        lambda ill: [(7, "Care", 1)] if ill else [],
        lambda ill: [(1, "Care", 0), (3, "Care", int(ill)), (7, "Care", 0)],
    ],
    ids=["a word", "its presence", "a flag that is lowered again"],
)
def test_a_leak_stops_training(tmp_path, leak):
    with pytest.raises(InputError, match="Care alone would give the outcome away"):
        train(tmp_path, write(tmp_path, extra=leak))


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    """Patient 29 has stays in both files, ids are a field, and a leak is allowed."""
    folder = tmp_path_factory.mktemp("patients")
    options = {"place": "field", "extra": lambda ill: [(7, "Care", int(ill))]}
    training, test = write(folder, range(88), **options), write(folder, range(88, 120), **options)
    bundle = train(folder, training, test=test[0], test_outcomes=test[1].outcomes, allow=["care"])
    return training, test, bundle


def test_a_test_patient_is_left_out_and_no_id_is_learned(ward):
    *_, bundle = ward
    assert "Trained on 87 stays" in bundle.report_path.read_text()
    assert "Each MRN was kept on one side" in bundle.manifest.evaluation
    assert bundle.manifest.spec.inputs.left_out == ("MRN",)
    assert all(card.operations for card in bundle.cards.values())


def test_training_stays_cannot_verify_even_among_new_ones(ward, tmp_path):
    _, test, bundle = ward
    task = pb.Task(kind="series", spec_json=bundle.manifest.spec.model_dump_json())
    assert len(SeriesInputs(task, *test, Notices()).outcomes(TARGET).truth) == 32

    numbers = np.random.default_rng(0).permutation([*range(30), *range(200, 260)]).tolist()
    path, options = write(
        tmp_path, numbers, place="field", extra=lambda ill: [(7, "Care", int(ill))]
    )
    with pytest.raises(InputError, match="holds the training data"):
        SeriesInputs(task, path, options, Notices()).outcomes(TARGET)
