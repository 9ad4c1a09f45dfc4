import csv
import io

import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st

from labwatt.cli.results_csv import csv_lines
from labwatt.workflows.csv_text import csv_cell

TEXTS = st.none() | st.text() | st.text('=+-@ ,"\n\tS1.')


@given(st.lists(st.tuples(TEXTS, st.none() | st.floats(0, 1, width=32)), min_size=1))
@example([("S1\n", 0.0)])
def test_columns_give_the_text_that_the_csv_module_gives_cell_by_cell(rows):
    expected = io.StringIO()
    for row in rows:
        cells = ["" if value is None else csv_cell(value) for value in row]
        csv.writer(expected, lineterminator="\n").writerow(cells)
    ids, probabilities = zip(*rows, strict=True)
    columns = {"id": pa.array(ids, "string"), "probability": pa.array(probabilities, "float64")}
    assert csv_lines(pa.record_batch(columns)) + "\n" == expected.getvalue()


def test_energy_has_four_digits_and_a_trial_says_yes():
    results = pa.record_batch({"joules": [1.23456e-5, None], "trial": [True, False]})
    assert csv_lines(results) == "1.235e-05,yes\n,"
