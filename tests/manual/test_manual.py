"""The manual is true: its examples run, its options exist and its links lead somewhere."""

import functools
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.manual import PAGES, USUAL_ADDRESS, blocks, tutorial_followed
from tests.support.servers import labwatt


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    with tutorial_followed(tmp_path_factory.mktemp("reader")) as followed:
        yield followed


def wording(line):
    """A line without its figures and its layout, which depend on the machine."""
    line = re.sub(r"\b[nµm]?J\b|[\w.-]*\d[\w.-]*", "", line)
    return re.findall(r"\w+", line)


def test_the_tutorials_commands_print_what_it_shows(tutorial):
    assert sum(len(step.shown) for step in tutorial.steps) > 30
    for step in tutorial.steps:
        printed = [wording(line) for line in step.printed.splitlines()]
        for line in filter(wording, step.shown):
            assert wording(line) in printed, f"$ {step.command}\n{step.printed}"


@each([page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run(page, tutorial, tmp_path):
    folder = shutil.copytree(tutorial.folder, tmp_path / "reader")
    program = "\n".join(blocks(page, "python")).replace(USUAL_ADDRESS, tutorial.address)
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@functools.cache
def options_of(command):
    help_text = labwatt(command, "--help", env=os.environ | {"COLUMNS": "200"}).stdout
    return set(re.findall(r"--[\w-]+", help_text))


@each(PAGES)
def test_the_commands_that_are_shown_have_those_options(page):
    text = "".join(blocks(page, "(?:sh|console)")).replace("\\\n", "")
    for command, arguments in re.findall(r"^(?:\$ )?labwatt ([a-z-]+)([^#|\n]*)", text, re.M):
        assert set(re.findall(r"(?<= )--[\w-]+", arguments)) <= options_of(command), command


def anchors_of(page):
    """The names by which GitHub lets a link point to each heading."""
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each(PAGES)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken
