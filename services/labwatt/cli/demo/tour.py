"""Runs the commands that a user would, and shows each before its output."""

import math
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import typer
from rich.console import Console

from labwatt.cli.demo.isolates import write_labelled_run, write_troubled_run
from labwatt.cli.demo.smears import draw_smears
from labwatt.cli.demo.tables import (
    write_cytology,
    write_later_urinalysis,
    write_own_model,
    write_urinalysis,
)
from labwatt.cli.tables import print_table
from labwatt.core import formats
from labwatt.gateway.answer import ROUTE_NAMES
from labwatt.training.detector.options import can_train_detectors
from labwatt_client import CallError, Client, pb, predict_request, prediction_of, specimen
from labwatt_client.messages import LabValue

CYTOLOGY, URINE, SMEARS = "breast-cytology", "synthetic-urinalysis", "synthetic-smears"
IMPORTED, SPECTRA = "synthetic-imported", "synthetic-spectra"

_LABWATT = (sys.executable, "-m", "labwatt")
_SHADOW_WAIT_SECONDS = 60
# The review then counts only the month's specimens, and not those that show routing and refusals.
_NOT_FOR_CARE = pb.Constraints(purpose=pb.PURPOSE_VERIFICATION)
_SPECIMEN: dict[str, LabValue] = {
    "Age": 71,
    "Sex": "F",
    "pH": 6.5,
    "Leukocyte esterase": "++",
    "Nitrite": "pos",
    "Protein": "trace",
    "WBC": "10-25",
    "Bacteria": "moderate",
    "Squamous cells": "rare",
    "Glucose": (5.4, "mmol/L"),
}


class Tour:
    """The demo's stages, which keep all their files in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._console = Console(markup=False, highlight=False, soft_wrap=True)

    def train(self) -> None:
        """Writes the built-in data, and trains a task on each set."""
        self._heading("Real breast cytology (Wolberg, Street and Mangasarian)")
        write_cytology(self._folder / "cytology.csv")
        self._run(f"train cytology.csv --target diagnosis --task {CYTOLOGY} --out models --quick")

        self._heading("Synthetic urinalysis, written as a laboratory would")
        write_urinalysis(self._folder / "urinalysis.csv")
        self._run(f"train urinalysis.csv --target Culture --task {URINE} --out models --quick")

        self._heading("An XGBoost model that was trained elsewhere, on synthetic urinalysis")
        write_own_model(self._folder)
        self._run(
            f"import uti.json scored.csv --target Culture --task {IMPORTED} --out models "
            "--cutoff 0.3 --expect Score --quick"
        )

        self._heading("Synthetic MALDI-TOF spectra, with made-up markers of resistance")
        write_labelled_run(self._folder / "spectra", self._folder / "spectra.csv")
        write_troubled_run(self._folder / "new-spectra")
        self._run(
            f"train-spectra spectra --labels spectra.csv --target Result --positive resistant "
            f"--task {SPECTRA} --out models --quick --only lr"
        )

        self._heading("Synthetic smears")
        if not can_train_detectors():
            print("The detector is left out, because the extra `vision-training` is absent.")
            return
        draw_smears(self._folder / "smears")
        draw_smears(self._folder / "new-smears", count=3, seed=1)
        self._run(f"train-detector smears --task {SMEARS} --out models --quick")

    @contextmanager
    def serving(self, port: int) -> Iterator[tuple[str, subprocess.Popen[str]]]:
        """Runs `labwatt serve` during the block, and yields its address and its process."""
        self._heading("Serving")
        # By default a shadow gets only idle time, and on a busy machine the demo would wait for it.
        command = self._announce(
            f"serve models --port {port} --audit-dir audit --shadow-priority normal"
        )
        with (
            (self._folder / "serve.log").open("w+") as log,
            subprocess.Popen(
                command, cwd=self._folder, stdout=subprocess.PIPE, stderr=log, text=True
            ) as server,
        ):
            try:
                assert server.stdout
                if not (announcement := server.stdout.readline()):
                    server.wait()
                    log.seek(0)
                    sys.exit("".join(log.readlines()[-1:]).strip())
                print(announcement, end="")
                yield announcement.split()[-1], server
            finally:
                server.terminate()

    def call(self, address: str) -> None:
        """Shows routing, refusals, spectra and detection against the server."""
        with Client(address) as client:
            self._heading("One specimen, under different constraints")
            _show_routes(client)
            self._heading("What cannot be read is refused")
            _show_refusals(client)
        self._heading(
            "Synthetic spectra, from the instrument's folder to an answer for each isolate"
        )
        self._run(f"predict new-spectra --task {SPECTRA} --server {address}")
        if can_train_detectors():
            self._heading("Boxing synthetic smears")
            self._run(f"detect new-smears --task {SMEARS} --server {address} --draw boxed")

    def load(self, address: str) -> None:
        """Measures the server's speed and energy for a few seconds."""
        self._heading("A short load test")
        self._run(f"loadtest urinalysis.csv --task {URINE} --server {address} --duration 3")

    def update(self, address: str) -> None:
        """Verifies, shadows, reviews and promotes a second version, and then rolls it back."""
        task = f"--task {URINE} --target Culture"
        write_later_urinalysis(self._folder)
        self._heading("A second version, verified against the first")
        self._run(f"train year.csv {task} --out models --quick --only xgb")
        self._run(f"verify october.csv {task} --models models --version 2 --against 1")

        self._heading("It shadows a month of synthetic specimens")
        self._run(f"promote models {URINE} 2 --shadow")
        with Client(address) as client:
            _wait_for_shadow(client, lambda shadow: shadow.version == "2")
            self._run(f"predict november.csv --task {URINE} --server {address} > answers.csv")
            _wait_for_shadow(client, lambda shadow: not shadow.waiting)

        self._heading("The cultures are back: review the month")
        self._run(f"review november.csv {task} --models models --audit-dir audit")

        self._heading("Promoting it, and rolling back")
        self._run(f"promote models {URINE} 2")
        self._run(f"promote models {URINE} previous")

    def _heading(self, text: str) -> None:
        self._console.print()
        self._console.rule(text, align="left")

    def _announce(self, arguments: str) -> list[str]:
        """Prints a command as a user would type it, and returns the arguments that run it."""
        self._console.print(f"$ labwatt {arguments}", style="bold")
        return [*_LABWATT, *shlex.split(arguments.partition(" > ")[0])]

    def _run(self, arguments: str) -> None:
        """Runs a command, whose arguments may end in `> FILE` as in a shell."""
        output_name = arguments.partition(" > ")[2]
        with (self._folder / output_name).open("w") if output_name else nullcontext() as output:
            command = self._announce(arguments)
            if subprocess.run(command, cwd=self._folder, stdout=output, check=False).returncode:
                raise typer.Exit(1)


def _wait_for_shadow(client: Client, is_ready: Callable[[pb.ShadowStatus], bool]) -> None:
    """Waits for the server's shadow, which starts and works in the background."""
    give_up_at = time.monotonic() + _SHADOW_WAIT_SECONDS
    while not any(map(is_ready, client.status().shadows)) and time.monotonic() < give_up_at:
        time.sleep(0.1)


def _show_routes(client: Client) -> None:
    routable = [model for model in client.task(URINE).models if model.meets_floor]
    # The floor is a little below the best model's bound, so that a cheaper model can meet it.
    best_bound = max(model.figures["auroc"].low for model in routable)
    floor = (math.floor(100 * best_bound) - 1) / 100
    budget = float(f"{1.1 * min(model.joules_per_specimen for model in routable):.2g}")
    asked = {
        "none": pb.Constraints(),
        f"AUROC at least {floor}": pb.Constraints(min_auroc=floor),
        f"at most {formats.joules(budget)}": pb.Constraints(max_model_joules=budget),
        "explainable": pb.Constraints(explainable=True),
        "AUROC at least 0.99": pb.Constraints(min_auroc=0.99),
    }
    by_name = {model.name: model for model in routable}
    rows, unmet = [], []
    for wish, constraints in asked.items():
        constraints.MergeFrom(_NOT_FOR_CARE)
        try:
            response = client.predict(
                predict_request(URINE, [specimen("S1", _SPECIMEN)], constraints)
            )
        except CallError as error:
            unmet.append(str(error))
            continue
        model, prediction = by_name[response.model], prediction_of(response.results[0])
        rows.append(
            [
                wish,
                f"{model.name} ({ROUTE_NAMES[response.route_reason].replace('_', ' ')})",
                f"{model.figures['auroc'].value:.3f}",
                formats.joules(model.joules_per_specimen),
                f"{prediction.label} {prediction.probability:.2f}",
            ]
        )
        receipt = response.receipt
    print_table(["constraint", "model (why)", "AUROC", "its cost", "answer"], rows)
    print(*unmet, sep="\n")
    print(
        f"The last answer's receipt, with gRPC and the checks: {formats.joules(receipt.joules)}, "
        f"{formats.energy_source(receipt.energy_source)}."
    )


def _show_refusals(client: Client) -> None:
    slips: list[dict[str, LabValue]] = [{"Glucose": 5.4}, {"WBC": "Oct-25"}, {"Nitrite": None}]
    specimens = [specimen(f"S{n}", _SPECIMEN | slip) for n, slip in enumerate(slips, 2)]
    for result in client.predict(predict_request(URINE, specimens, _NOT_FOR_CARE)).results:
        print(f"{result.id}: {result.refusal.message or result.prediction.label}")
