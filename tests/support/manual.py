"""Reads the manual's code blocks, and follows the tutorial as a reader would."""

import re
import shlex
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.servers import LABWATT, eventually, running

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
USUAL_ADDRESS = "127.0.0.1:50051"


def blocks(page, language):
    """The page's code blocks in this language, in order."""
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)
    printed: str = ""


def console_steps(page):
    """Each `$ command` of the page's console blocks, with the output that is shown below it."""
    steps = []
    for block in blocks(page, "console"):
        for line in block.splitlines():
            if line.startswith("$ "):
                steps.append(Step(line.removeprefix("$ ")))
            else:
                steps[-1].shown.append(line)
    return steps


@dataclass
class Tutorial:
    steps: list[Step]
    folder: Path
    address: str = USUAL_ADDRESS


@contextmanager
def tutorial_followed(folder):
    """Runs the tutorial's commands, and keeps its server running, on a free port."""
    tutorial = Tutorial(console_steps(ROOT / "docs" / "tutorial.md"), folder)
    with ExitStack() as servers:
        for step in tutorial.steps:
            program, *arguments = shlex.split(step.command.replace(USUAL_ADDRESS, tutorial.address))
            if program == "cd":
                tutorial.folder /= arguments[0]
            elif arguments[-1] == "&":
                starting = running(*arguments[:-1], "--port=0", cwd=tutorial.folder)
                server = servers.enter_context(starting)
                tutorial.address = server.address
                step.printed = f"Serving on {USUAL_ADDRESS}"
            else:
                command = [*LABWATT, *arguments] if program == "labwatt" else [program, *arguments]
                step.printed = _output_of(command, tutorial.folder)
                if "--shadow" in arguments or ">" in arguments:
                    _wait_for_shadow(server)
        yield tutorial


def _wait_for_shadow(server):
    """A reader takes a few seconds between commands, in which the shadow starts or catches up."""
    with server.client() as client:
        eventually(lambda: any(not shadow.waiting for shadow in client.status().shadows))


def _output_of(command, folder):
    """What a terminal would show: both streams, in the order in which they were written."""
    line = shlex.join(command).replace("'>'", ">")
    result = subprocess.run(
        line, shell=True, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert result.returncode == 0, result.stdout
    return result.stdout
