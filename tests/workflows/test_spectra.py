"""A spectra task, from synthetic instrument folders to each way of getting an answer."""

import csv
import re
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from google.protobuf.json_format import MessageToDict

import labwatt
from labwatt.cli.demo.isolates import (
    ANOTHER_SPECIES,
    MARKER_MASSES_DA,
    RESISTANT,
    SUSCEPTIBLE,
    write_labelled_run,
    write_troubled_run,
)
from labwatt.evaluation.roc import auroc
from labwatt.files.spectra.acquisition import Origin
from labwatt.files.spectra.synthetic import write_flex
from labwatt_client import pb, predict_request, prediction_of, specimen, spectrum
from tests.support import servers
from tests.support.web import fetch

TASK = "synthetic"
QUICK = {"task": TASK, "quick": True, "only": ["lr"]}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with a trained store, its training run, a later run, and one with faults."""
    folder = tmp_path_factory.mktemp("spectra")
    write_labelled_run(folder / "run", folder / "run.csv")
    write_labelled_run(folder / "later", folder / "later.csv", count=12, seed=1)
    write_troubled_run(folder / "troubled")
    servers.labwatt(
        *f"train-spectra run --labels run.csv --target Result --positive resistant --task {TASK} "
        "--out models --quick --only lr --predictions held-out.csv".split(),
        cwd=folder,
    )
    return folder


@pytest.fixture(scope="module")
def server(site):
    options = "--http-port=0", "--shadow-priority=normal", "--poll-seconds=0.1"
    with servers.serving(site / "models", *options, "--audit-dir", site / "audit") as each:
        yield each


def measured(organism, seed, **how):
    raw = organism.measure(np.random.default_rng(seed), **how)
    return spectrum(raw.masses, raw.intensities)


def results_of(server, *isolates):
    specimens = [specimen("", spectra=spectra) for spectra in isolates]
    with server.client() as client:
        return client.predict(predict_request(TASK, specimens)).results


def test_the_figures_are_for_isolates_and_the_report_finds_the_markers(site):
    with (site / "held-out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 30
    assert sum(row["truth"] == row["label:lr"] for row in rows) >= 27
    report = (site / "models" / TASK / "1" / "report.html").read_text()
    listed = re.findall(
        r'"unbroken">([\d,]+) to [\d,]+</td><td class="text">higher in “res', report
    )
    found = [int(mass.replace(",", "")) for mass in listed[: len(MARKER_MASSES_DA)]]
    assert sorted(found) == pytest.approx(MARKER_MASSES_DA, abs=8)
    assert "Mean spectra by class" in report
    assert "goes with the" not in report


def test_each_fault_is_refused_alone_and_a_dropped_spot_is_named(site):
    results = labwatt.predict(site / "troubled", task=TASK, models=site / "models")
    rows = results.set_index(results.id.str.removeprefix("synthetic-"))
    assert rows.label.dropna().to_dict() == {
        "one-spot-empty": "susceptible",
        "resistant": "resistant",
    }
    assert "unlike those in training" in rows.refusal["another-species"]
    assert "calibrate the instrument" in rows.refusal["miscalibrated"]
    assert "too noisy" in rows.refusal["noisy"]
    assert re.search("0_B2/1/1SLin: .*empty spot", rows.dropped_spectra["one-spot-empty"])
    assert "dropped from 1 of 5" in results.attrs["notices"][-1]


def test_a_damaged_file_is_accounted_for(site, tmp_path):
    shutil.copytree(site / "later", tmp_path / "run")
    for fid in sorted(tmp_path.rglob("fid"))[:3]:
        fid.write_bytes(b"1234")
    rows = labwatt.predict(tmp_path / "run", task=TASK, models=site / "models")
    assert rows.refusal[0].startswith("None of the 2 replicates can be used.")
    assert rows.label[1] == "resistant"
    assert rows.dropped_spectra.notna().tolist() == [False, True] + [False] * 10


def test_an_isolates_replicates_are_one_specimen_to_a_power_budget(site):
    replicates = [measured(RESISTANT, seed) for seed in range(4)]
    with servers.overdrawn(site / "models", predict_request(TASK, [specimen("")] * 2)) as client:
        response = client.predict(predict_request(TASK, [specimen("", spectra=replicates)]))
    assert prediction_of(response.results[0]).label == "resistant"


def test_an_answer_rests_on_every_sound_replicate_in_any_order_or_batch(server):
    one, two, empty = (
        measured(RESISTANT, 1),
        measured(RESISTANT, 2),
        measured(RESISTANT, 3, amount=0),
    )
    together = results_of(server, [one], [two], [empty], [one, two], [empty, two, one])
    first, second, _, both, with_empty = (each.prediction.probability for each in together)
    assert min(first, second) < both < max(first, second)
    assert with_empty == pytest.approx(both, abs=1e-6)
    assert together[4].prediction.dropped_spectra[0].startswith("spectrum 1: ")
    assert together[2].refusal.code == pb.REFUSAL_CODE_UNSUITABLE_SPECTRUM
    alone = prediction_of(results_of(server, [one, two])[0]).probability
    assert alone == pytest.approx(both, abs=1e-6)


def test_a_strange_replicate_must_be_outvoted(server):
    own = [measured(RESISTANT, seed) for seed in (1, 2)]
    strange = measured(ANOTHER_SPECIES, 3)
    tied, outvoted = results_of(server, [own[0], strange], [*own, strange])
    assert tied.refusal.code == pb.REFUSAL_CODE_UNLIKE_TRAINING
    assert "spectrum 3: The spectrum is unlike" in prediction_of(outvoted).dropped_spectra[0]


def test_replicates_of_two_known_organisms_are_not_averaged(server):
    [mixed] = results_of(server, [measured(RESISTANT, 1), measured(SUSCEPTIBLE, 2)])
    assert "unlike each other" in mixed.refusal.message


def test_bad_arrays_are_refused_alone_and_a_bad_call_whole(server):
    good = measured(RESISTANT, 1)
    uneven, cut = spectrum([1, 2], [1]), pb.Spectrum(masses=b"123", intensities=b"123")
    codes = [each.refusal.code for each in results_of(server, [uneven], [cut], [], [good])]
    assert codes == [pb.REFUSAL_CODE_UNREADABLE_SPECTRUM] * 2 + [pb.REFUSAL_CODE_NO_DATA, 0]
    assert "256 spectra" in str(servers.call_error(results_of, server, [uneven] * 257))
    with server.client() as client:
        request = predict_request(TASK, [specimen("", {"Age": 70}, spectra=[good])])
        assert "takes spectra" in str(servers.call_error(client.predict, request))


def test_http_gives_the_same_answer_with_its_explanation(server):
    spectra = [measured(RESISTANT, 1)]
    request = predict_request(TASK, [specimen("", spectra=spectra)], explain=True)
    prediction = fetch(server, "/v1/predict", MessageToDict(request)).json["results"][0][
        "prediction"
    ]
    probability = results_of(server, spectra)[0].prediction.probability
    assert prediction["probability"] == pytest.approx(probability, abs=1e-6)
    parts = prediction["explanation"]["contributions"]
    log_odds = prediction["explanation"]["baseline"] + sum(parts.values())
    assert log_odds == pytest.approx(np.log(probability / (1 - probability)), abs=1e-3)
    assert parts["2414-2417 Da" if "2414-2417 Da" in parts else "2410-2420 Da"] > 0


def test_http_and_the_audit_log_show_a_dropped_spot(site, server):
    spectra = [measured(RESISTANT, 1), measured(RESISTANT, 2, amount=0)]
    spectra[1].name = "spot B2"
    request = predict_request(TASK, [specimen("half-empty", spectra=spectra)])
    [result] = fetch(server, "/v1/predict", MessageToDict(request)).json["results"]
    [sentence] = result["prediction"]["dropped_spectra"]
    assert re.match("spot B2: .*empty spot", sentence)
    logged = servers.labwatt("audit", "half-empty", "--audit-dir", site / "audit").stdout
    assert re.search("dropped +spectrum 2", logged)
    assert "spot B2" not in logged


def test_verify_counts_isolates_and_knows_the_training_spectra(site):
    options = {"task": TASK, "models": site / "models", "target": "Result"}
    verified = labwatt.verify(site / "later", outcomes=site / "later.csv", **options)
    assert len(verified.ids) == 12
    assert verified.models[0].performance.figures["auroc"].value == 1
    with pytest.raises(labwatt.InputError, match="holds the training data"):
        labwatt.verify(site / "run", outcomes=site / "run.csv", **options)


def test_answers_are_shadowed_reproduced_and_reviewed(site, server):
    models, audit = site / "models", site / "audit"
    labwatt.train_spectra(
        site / "run",
        labels=site / "run.csv",
        target="Result",
        positive=["resistant"],
        grey_zone=(0.99, 0.99),
        out=models,
        **QUICK,
    )
    labwatt.promote(models, TASK, "2", shadow=True)
    with server.client() as client:
        servers.eventually(lambda: client.status().shadows)
        labwatt.predict(site / "later", task=TASK, server=server.address)
        servers.eventually(lambda: client.status().shadows[0].scored == 12)

    replay = "audit", "synthetic-1-03", "--audit-dir", audit, "--models", models, "--inputs"
    assert "answer reproduced" in servers.labwatt(*replay, site / "later").stdout
    assert "NOT the inputs" in servers.labwatt(*replay, site / "troubled", check=False).stdout
    options = {"task": TASK, "target": "Result", "models": models, "audit_dir": audit}
    review = labwatt.review(site / "later.csv", **options)
    assert (review.matched, review.figures["auroc"].value) == (12, 1)


def test_peak_lists_train_on_peaks_and_many_isolates_get_a_hold_out(tmp_path, monkeypatch):
    monkeypatch.setattr("labwatt.training.spectra.split.LEAST_HELD_OUT_PER_CLASS", 3)
    random, lists, labels = np.random.default_rng(0), tmp_path / "lists", []
    lists.mkdir()
    for number in range(32):
        isolate = (SUSCEPTIBLE, RESISTANT)[number % 2].isolate(random)
        np.savetxt(
            lists / f"{number}.txt", sorted(zip(isolate.masses, isolate.heights, strict=True))
        )
        labels.append((f"{number}.txt", number % 2))
    table, models = pd.DataFrame(labels, columns=["File", "MRSA"]), tmp_path / "models"
    result = labwatt.train_spectra(lists, labels=table, target="MRSA", out=models, **QUICK)
    assert "hold-out (8 isolates)" in result.evaluation
    assert result.predictions["label:lr"].tolist() == result.predictions.truth.tolist()
    served = labwatt.predict(
        lists, task=TASK, models=models, version="1", model="lr", explain=True
    ).set_index("id")
    assert "contribution:2410-2420 Da" in served
    held_out = result.predictions.set_index("id")["probability:lr"]
    assert served.probability[held_out.index].tolist() == pytest.approx(held_out.tolist(), abs=1e-6)


@pytest.mark.parametrize(("latest", "held_day"), [("measured", 2), ("Received", 0)])
def test_the_newest_isolates_give_the_figures(site, tmp_path, latest, held_day):
    table = pd.read_csv(site / "run.csv")
    # The instrument measured ten isolates a day. They were received in the opposite order.
    table["Received"] = np.repeat(["14/02/2026", "02/02/2026", "30/01/2026"], 10)
    table["Patient"] = [*range(15), 10 * held_day, *range(16, 30)]
    options = {"target": "Result", "group": "Patient", "latest": latest, "out": tmp_path}
    result = labwatt.train_spectra(
        site / "run", labels=table, positive=["resistant"], **options, **QUICK
    )
    assert result.predictions.id.tolist() == table.Sample[table.index // 10 == held_day].tolist()
    assert f"the newest isolates by {latest} (10 isolates)" in result.evaluation
    assert "spectra of 19 isolates" in result.report.read_text()


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["2026-01-05"] * 29 + [""], "'synthetic-0-29' has no date"),
        (["2026-01-05"] * 29 + ["2026-01-06"], "No specimen in the newest isolates"),
        (["2026-01-05"] * 4 + ["2026-01-06"] * 26, "has 2 before the newest .* out --latest"),
    ],
)
def test_dates_that_cannot_give_a_hold_out_are_refused(site, tmp_path, dates, message):
    table = pd.read_csv(site / "run.csv").assign(Received=dates)
    options = {"target": "Result", "positive": ["resistant"], "latest": "Received", "out": tmp_path}
    with pytest.raises(labwatt.InputError, match=message):
        labwatt.train_spectra(site / "run", labels=table, **options, **QUICK)


def test_a_load_test_replays_a_folder(site, server):
    options = f"--task={TASK}", "--server", server.address, "--duration=0.3", "--concurrency=1"
    assert re.search("Errors +none", servers.labwatt("loadtest", site / "later", *options).stdout)


def test_random_labels_stay_near_chance_and_a_day_that_tells_them_is_named(tmp_path):
    random, labels = np.random.default_rng(0), {}
    for number in range(24):
        isolate, origin = SUSCEPTIBLE.isolate(random), Origin(f"S{number}", "A1")
        origin = replace(origin, day=date(2026, 1, 1 + number % 2))
        for replicate in (1, 2, 3):
            write_flex(tmp_path / "run", origin, isolate.measure(random), replicate)
        labels[origin.sample_id] = "yes" if number % 2 else "no"
    table = pd.DataFrame({"Sample": list(labels), "Coin": list(labels.values())})
    result = labwatt.train_spectra(
        tmp_path / "run", labels=table, target="Coin", out=tmp_path / "models", **QUICK
    )
    area, rows = result.models["lr"].figures["auroc"], result.predictions
    assert area.value < 0.8
    independent = auroc((rows.truth == "yes").to_numpy(), rows["probability:lr"].to_numpy())
    assert area.high - area.value == pytest.approx(2**0.5 * (independent.high - area.value))
    page = result.report.read_text()
    assert f"{area.high:.3f}" in page
    assert f"{independent.low:.3f}–{independent.high:.3f}" not in page
    assert not result.live
    assert "goes with the day of measurement" in page
