"""The help, and what happens when the output cannot be written."""

import os
import pkgutil
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import typer

from labwatt.cli import commands
from labwatt.cli.main import build_app
from tests.support.bundles import TASK, add_version
from tests.support.servers import LABWATT, failure, labwatt

MODULE_BY_NAME = {
    module.name.rstrip("_").replace("_", "-"): module.name
    for module in pkgutil.iter_modules(commands.__path__)
}
NAMES = list(MODULE_BY_NAME)


def test_the_help_lists_every_command_and_imports_none():
    command = [sys.executable, "-X", "importtime", "-m", "labwatt", "-h"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    listed = [line.split()[1] for line in ended.stdout.splitlines() if line.startswith("│")]
    assert set(listed) >= set(NAMES)
    in_order = ["demo", "train", "verify", "promote", "serve", "predict", "audit"]
    assert [name for name in listed if name in in_order] == in_order
    for library in "numpy", "pydantic", "grpc":
        assert f" {library}\n" not in ended.stderr


@pytest.mark.parametrize("name", NAMES)
def test_each_command_has_examples_that_it_accepts(name):
    command = typer.main.get_command(build_app([name])).commands[name]
    module = import_module(f"{commands.__name__}.{MODULE_BY_NAME[name]}")
    for example in module.EXAMPLE.strip().splitlines():
        assert example in command.epilog
        program, its_name, *arguments = shlex.split(example.partition(" > ")[0])
        assert (program, its_name) == ("labwatt", name)
        command.make_context(name, arguments)


def test_a_commands_help_shows_its_example():
    assert "labwatt promote models uti previous" in labwatt("promote", "-h").stdout


def test_the_help_starts_with_the_required_options_and_wraps_whole_paragraphs():
    wide = os.environ | {"COLUMNS": "200"}
    shown = labwatt("train", "-h", env=wide).stdout
    assert shown.index("─ Task ─") < shown.index("─ Your own model ─")
    shown = labwatt("review", "-h", env=wide).stdout
    assert "The page is review-TASK.html" in shown
    assert re.search(r"--audit-key-file +<path>", shown)


@pytest.mark.parametrize("command", [[], ["predict"]])
def test_the_help_does_not_ask_for_a_value_after_a_switch(command):
    shown = labwatt(*command, "-h").stdout
    assert "--help" in shown and "bool" not in shown


def test_a_url_is_not_taken_for_a_server_that_is_down():
    assert "leave out http://" in failure("status", "--server", "http://127.0.0.1:1")


@pytest.fixture(scope="module")
def predict(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    add_version(folder / "models")
    (folder / "today.csv").write_text("id,wbc,ph,nitrite\nS1,12,6,positive\n")
    command = [*LABWATT, "predict", "today.csv", "--task", TASK, "--models", "models"]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}

    def run(output):
        return subprocess.run(
            command, stdout=output, stderr=subprocess.PIPE, cwd=folder, env=buffered, check=False
        )

    return run


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
def test_a_full_disk_gets_one_sentence(predict):
    with Path("/dev/full").open("w") as full:
        ended = predict(full)
    assert ended.returncode == 1
    assert ended.stderr.count(b"\n") == 1 and b"No space left" in ended.stderr


def test_a_closed_pipe_gets_silence(predict):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        ended = predict(pipe)
    assert (ended.returncode, ended.stderr) == (1, b"")
