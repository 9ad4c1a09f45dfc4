"""One trained task refuses and answers alike by name, packed, in Open Inference, HL7 and files."""

import itertools

import numpy as np
import pytest
import tritonclient.grpc as triton
from hypothesis import given, settings
from hypothesis import strategies as st
from tritonclient.utils import InferenceServerException

from labwatt_client import CallError, pack, pb, predict_request, specimen
from tests.bridge import lis as mock
from tests.support import urine
from tests.support.chemistry import blanked, train
from tests.support.series import write_csv
from tests.support.servers import eventually, labwatt, running, serving

MARKERS = [f"Marker{n}" for n in range(6)]
USUAL = {"Creatinine": 90.0, "Glucose": 6.0, "Fever": 0.0} | dict.fromkeys(MARKERS, 20.5)
UNITS = {"Creatinine": "umol/L", "Glucose": "mmol/L"}
# How many of another unit there are in one of the field's own.
OTHER_UNITS = {
    "Creatinine": {"mg/dL": 0.011312, "mmol/L": 1e-3, "mg/L": 0.11312, "umol/L": 1},
    "Glucose": {"mg/dL": 18.016, "g/L": 0.18016, "umol/L": 1e3},
}
BAD_VALUES = {
    "Creatinine": st.floats(-1e6, 0.5) | st.floats(8000, 1e12),
    "Glucose": st.floats(-1e6, 0.01) | st.floats(4000, 1e12),
    "Fever": st.floats(0.01, 0.99) | st.floats(1.01, 999) | st.floats(-999, -0.01),
    "Marker0": st.floats(-1e6, 1) | st.floats(100, 1e12),
}
bad_specimens = st.one_of(
    *(numbers.map(lambda x, name=name: USUAL | {name: x}) for name, numbers in BAD_VALUES.items()),
    st.sets(st.sampled_from(MARKERS), min_size=5).map(lambda gaps: USUAL | dict.fromkeys(gaps)),
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("chem"), np.random.default_rng(0)
    sick = np.arange(400) % 2 == 1
    columns = {
        "Creatinine (umol/L)": random.lognormal(4.4 + 0.2 * sick, 0.3).round(),
        "Glucose (mmol/L)": random.lognormal(1.8 + 0.1 * sick, 0.2).round(1),
        "Fever": random.random(400) < 0.3 + 0.1 * sick,
    }
    columns |= {name: blanked(random.normal(20 + 1.2 * sick), 0.1, random) for name in MARKERS}
    train(folder, {name: values.astype(float) for name, values in columns.items()}, sick)
    with serving(folder / "models") as service:
        yield service


@pytest.fixture(scope="module")
def client(server):
    with server.client() as client:
        yield client


@pytest.fixture(scope="module")
def inference(server):
    with triton.InferenceServerClient(server.address) as client:
        yield client


def row_of(values):
    return [np.nan if value is None else value for value in values.values()]


def tensor(name, array, **parameters):
    made = triton.InferInput(name, list(array.shape), triton.np_to_triton_dtype(array.dtype))
    made.set_data_from_numpy(array)
    for key, text in parameters.items():
        made._get_tensor().parameters[key].string_param = text
    return made


def answers(client, inference, values, units):
    """By each way in: the probability, or the refusal's sentence."""
    named = specimen(
        "S1", {k: None if v is None else (v, units.get(k, "")) for k, v in values.items()}
    )
    packed = pack(client.task("chem"), [row_of(values)], units=units)
    found = []
    for specimens in ([named], packed):
        result = client.predict(predict_request("chem", specimens)).results[0]
        found.append(result.refusal.message or result.prediction.probability)

    stated = {f"unit:{name}": unit for name, unit in units.items()}
    per_field = [
        tensor(name, np.float64([value]), unit=units.get(name, ""))
        for name, value in zip(values, row_of(values), strict=True)
    ]
    outputs = list(map(triton.InferRequestedOutput, ["probability", "refusal"]))
    for inputs in ([tensor("features", np.float32([row_of(values)]), **stated)], per_field):
        result = inference.infer("chem", inputs, outputs=outputs)
        found.append(result.as_numpy("refusal")[0].decode() or result.as_numpy("probability")[0])
    return found


@settings(max_examples=60)
@given(values=bad_specimens, units=st.sampled_from([{}, UNITS]))
def test_every_interface_refuses_alike(client, inference, values, units):
    first, *others = answers(client, inference, values, units)
    assert isinstance(first, str)
    assert others == [first] * 3


@settings(max_examples=40)
@given(data=st.data(), creatinine=st.integers(10, 2000), glucose=st.integers(8, 600))
def test_any_convertible_unit_gives_the_same_answer(client, inference, data, creatinine, glucose):
    own = USUAL | {"Creatinine": float(creatinine), "Glucose": glucose / 10}
    expected = answers(client, inference, own, UNITS)[0]
    units = {name: data.draw(st.sampled_from(list(each))) for name, each in OTHER_UNITS.items()}
    converted = own | {name: own[name] * OTHER_UNITS[name][unit] for name, unit in units.items()}
    assert isinstance(expected, float)
    assert answers(client, inference, converted, units) == pytest.approx([expected] * 4, abs=1e-6)


@pytest.mark.parametrize(
    ("heading", "number"), [("Creatinine (umol/L)", 15.0), ("creatinine [mg/dL]", 15 * 0.011312)]
)
def test_a_field_answers_to_a_heading_with_its_unit(client, inference, heading, number):
    expected = answers(client, inference, USUAL | {"Creatinine": 15.0}, UNITS)[0]
    values = {heading: number} | {name: USUAL[name] for name in list(USUAL)[1:]}
    found = answers(client, inference, values, {heading: ""})
    assert found == pytest.approx([expected] * 4, abs=1e-6)


def test_a_bare_number_with_two_readings_is_refused_until_it_states_its_unit(client, inference):
    values = USUAL | {"Creatinine": 15.0}
    assert all("mg/dL: give its unit" in each for each in answers(client, inference, values, {}))
    low = answers(client, inference, values, {"Creatinine": "umol/L"})
    high = answers(client, inference, values, {"Creatinine": "mg/dL"})
    assert max(low) < min(high)


def test_a_file_is_refused_and_answered_as_calls_are(server, client, inference, tmp_path):
    changes = [
        {},
        {"Creatinine": 0.0},
        {"Creatinine": 15.0},
        {"Fever": 9.0},
        {"Marker0": 900.0},
        dict.fromkeys(MARKERS),
        {"Marker0": None, "Glucose": 60.0},
    ]
    rows = [USUAL | change for change in changes]
    header = [f"{name} ({UNITS[name]})" if name in UNITS else name for name in USUAL]
    file = write_csv(tmp_path / "today.csv", [header, *(row.values() for row in rows)])
    printed = urine.rows_of(
        labwatt("predict", file, "--task=chem", "--server", server.address).stdout
    )
    expected = [answers(client, inference, row, UNITS)[0] for row in rows]
    assert [
        row["refusal"] or pytest.approx(float(row["probability"])) for row in printed
    ] == expected
    assert [isinstance(each, str) for each in expected] == [0, 1, 0, 1, 1, 1, 0]
    assert (printed[-1]["missing_fields"], printed[-1]["extreme_fields"]) == ("Marker0", "Glucose")


def test_a_flagged_result_is_answered_like_the_plain_one(server, client, inference, tmp_path):
    expected = answers(client, inference, USUAL | {"Creatinine": 140.5}, UNITS)[0]
    flagged = USUAL | {"Creatinine": "140,5 H", "Glucose": "6 (L)"}
    result = client.predict(predict_request("chem", [specimen("S1", flagged)])).results[0]
    file = write_csv(tmp_path / "flagged.csv", [list(flagged), flagged.values()])
    output = labwatt("predict", file, "--task=chem", "--server", server.address).stdout
    found = [result.prediction.probability, float(urine.rows_of(output)[0]["probability"])]
    assert found == pytest.approx([expected] * 2)


def test_an_id_stays_text_in_the_output(server, tmp_path):
    ids = ["x\r=1+1", "S1\nS2", "\x1b[2J", "=1+1", "Å\u00a01"]
    rows = [["Specimen ID", *USUAL], *([each, *USUAL.values()] for each in ids)]
    file = write_csv(tmp_path / "ids.csv", rows)
    output = labwatt("predict", file, "--task=chem", "--server", server.address).stdout
    shown = [line.partition(",")[0] for line in output.splitlines()[1:]]
    assert shown == ["x\\r=1+1", "S1\\nS2", "\\x1b[2J", "'=1+1", "Å\u00a01"]


def test_open_inference_says_what_was_missing_or_extreme(inference):
    rows = np.float32([row_of(USUAL), row_of(USUAL | {"Marker0": None, "Creatinine": 900.0})])
    result = inference.infer("chem", [tensor("features", rows)])
    assert result.as_numpy("missing_fields").tolist() == [b"", b"Marker0"]
    assert result.as_numpy("extreme_fields").tolist() == [b"", b"Creatinine"]
    only = [triton.InferRequestedOutput("probability")]
    said = (
        inference.infer("chem", [tensor("features", rows)], outputs=only).get_response().parameters
    )
    assert said["extreme_fields"].string_param == "Creatinine"


@pytest.mark.parametrize("parameter", ["units", "Unit", "uom"])
def test_open_inference_passes_over_no_tensor_parameter(inference, parameter):
    per_field = [tensor(name, np.float64([x]), **{parameter: "mg/dL"}) for name, x in USUAL.items()]
    matrix = [tensor("features", np.float32([row_of(USUAL)]), **{parameter: "mg/dL"})]
    for inputs in (per_field, matrix):
        with pytest.raises(InferenceServerException, match=f"takes no parameter '{parameter}'"):
            inference.infer("chem", inputs)


def test_open_inference_passes_over_no_unit_of_an_unknown_field(inference):
    matrix = tensor("features", np.float32([row_of(USUAL)]), **{"unit:Creatinin": "mg/dL"})
    with pytest.raises(InferenceServerException, match="no field 'Creatinin'"):
        inference.infer("chem", [matrix])


@pytest.mark.parametrize("units", [{"Creatinin": "mg/dL"}, {"Glucose": "jars"}, {"Fever": "g/L"}])
def test_packed_units_that_cannot_be_used_fail_the_call(client, units):
    packed = pack(client.task("chem"), [row_of(USUAL)], units=units)
    with pytest.raises(CallError, match="packed specimens' units"):
        client.predict(predict_request("chem", packed))


def test_the_task_describes_the_range_that_is_accepted(client):
    fever = client.task("chem").fields[2]
    assert (fever.plausible_min, fever.plausible_max) == (0, 1)
    refused = client.predict(predict_request("chem", [specimen("S1", USUAL | {"Fever": 2})]))
    assert refused.results[0].refusal.code == pb.REFUSAL_CODE_OUT_OF_REACH


@pytest.fixture(scope="module")
def by_hl7(server, tmp_path_factory):
    """Sends one specimen through a real bridge, and gives the answer that reaches the LIS."""
    folder, accessions = tmp_path_factory.mktemp("bridge"), itertools.count(1)
    unitless = ", ".join(f'{name} = ""' for name in USUAL if name not in UNITS)
    with mock.listening() as lis:
        (folder / "lis.toml").write_text(
            'senders = ["LIS|LAB"]\n[tasks.chem]\norders = ["CHEM"]\n'
            f"units = {{ {unitless} }}\n"
            f'[destination]\nhost = "127.0.0.1"\nport = {lis.port}\n'
        )
        where = "--queue", folder, "--server", server.address, "--port=0"
        with running("bridge", folder / "lis.toml", *where) as bridge:

            def answer(values, units):
                accession = f"A{next(accessions)}"
                lines = ["PID|||P1^^^H^MR", f"OBR|1||{accession}|CHEM|||202601011100{'|' * 18}F"]
                for name, value in values.items():
                    text = "haemolysed" if value is None else repr(value)
                    lines.append(f"OBX|1|ST|{name}||{text}|{units.get(name, '')}|||||F")
                assert mock.send(bridge.port, mock.segments("ORU^R01", *lines)) == "AA"
                eventually(lambda: lis.received and lis.answers()[-1]["accession"] == accession)
                return lis.answers()[-1]

            yield answer


@settings(max_examples=10)
@given(values=bad_specimens)
def test_hl7_refuses_alike(client, inference, by_hl7, values):
    answer = by_hl7(values, UNITS)
    assert answer["status"] == "X"
    assert answers(client, inference, values, UNITS)[0] in answer["notes"]


def test_hl7_states_its_units(client, inference, by_hl7):
    values, units = USUAL | {"Creatinine": 15.0}, UNITS | {"Creatinine": "mg/dL"}
    assert by_hl7(values, units)["value"] == f"{answers(client, inference, values, units)[0]:.4f}"
    assert "Creatinine has no unit" in by_hl7(values, {})["notes"]
