import csv
import io

from hypothesis import example, given
from hypothesis import strategies as st

from labwatt.cli.results_csv import csv_lines
from labwatt.workflows.csv_text import csv_cell
from labwatt.workflows.results import ResultTable

TEXTS = st.text() | st.text('=+-@ ,"\n\tS1.')


@given(st.lists(st.tuples(TEXTS, st.none() | st.floats(0, 1, width=32)), min_size=1))
@example([("S1\n", 0.0)])
@example([("S1", 0.5), ("S,2", None)])
@example([("S1", 0.5), ("-S2", None)])
def test_columns_give_the_text_that_the_csv_module_gives_cell_by_cell(rows):
    expected = io.StringIO()
    for row in rows:
        cells = ["" if value is None else csv_cell(value) for value in row]
        csv.writer(expected, lineterminator="\n").writerow(cells)
    ids, probabilities = zip(*rows, strict=True)
    columns = {"id": list(ids), "probability": list(probabilities)}
    results = ResultTable({"id": str, "probability": float}, columns)
    assert csv_lines(results) + "\n" == expected.getvalue()


def test_energy_has_four_digits_and_a_trial_says_yes():
    columns = {"joules": [1.23456e-5, None], "trial": [True, False]}
    results = ResultTable({"joules": float, "trial": bool}, columns)
    assert csv_lines(results) == "1.235e-05,yes\n,"
