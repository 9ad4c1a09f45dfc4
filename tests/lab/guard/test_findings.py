from collections import Counter

import numpy as np
import orjson
import pytest

from labwatt.lab.guard.findings import FieldNamer, Findings
from labwatt.lab.refusal import Refusal, RefusalCode

NAMES = ["Bilirubin; direct", 'a "quoted" name', "Hämoglobin", *(f"P{n}" for n in range(16))]


@pytest.mark.parametrize(("start", "stop"), [(0, 60), (5, 40), (17, 20), (59, 60), (3, 3)])
def test_every_form_names_the_flagged_fields_in_any_part_of_a_batch(start, stop):
    flags = np.random.default_rng(0).random((60, len(NAMES))) < 0.3
    flags[::4] = False
    refusals = {row: Refusal(RefusalCode.NO_DATA, "", str(row)) for row in (4, 20, 40)}
    part = Findings(refusals, FieldNamer(NAMES).by_row(flags)).part(start, stop)

    expected = {}
    for row in range(start, stop):
        if names := [NAMES[column] for column in np.flatnonzero(flags[row])]:
            expected[row - start] = names
    fields = part.missing
    assert fields == expected
    assert [row for row in range(60) if row in fields] == list(expected)
    assert fields.texts() == {row: "; ".join(names) for row, names in expected.items()}
    encoded = {row: "".join(names).encode() for row, names in expected.items()}
    assert fields.encoded(str.encode) == encoded
    written = {row: orjson.dumps(names) for row, names in fields.json_lists()}
    assert written == {row: orjson.dumps(names) for row, names in expected.items()}
    counts = Counter(name for names in expected.values() for name in names)
    assert list(fields.counts().items()) == list(counts.items())
    assert part.refusals == {row - start: refusals[row] for row in refusals if start <= row < stop}
    assert part.is_empty == (start == stop)
