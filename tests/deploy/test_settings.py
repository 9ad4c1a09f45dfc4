"""A LABWATT_* setting holds in every deployment, and no deployment reports its usage."""

import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
import typer
import yaml
from packaging.requirements import Requirement

from labwatt.cli.main import SERVICES, build_app
from tests.bridge import lis
from tests.support.servers import running

ROOT = Path(__file__).resolve().parents[2]
UNITS = sorted((ROOT / "deploy/systemd").glob("*.service"))


def unit_values(unit, key):
    return re.findall(rf"^{key}=(.*)$", unit.read_text(), re.MULTILINE)


def unit_command(unit):
    """The arguments and the environment that systemd would give labwatt."""
    [command] = unit_values(unit, "ExecStart")
    environment = dict(line.split("=", 1) for line in unit_values(unit, "Environment"))
    return shlex.split(command)[1:], environment


def assert_settings_hold(arguments, defaults, monkeypatch):
    """Parses the command with each of its options set in the environment."""
    name, *arguments = arguments
    command = typer.main.get_command(build_app([name])).commands[name]
    options = [each.name for each in command.params if each.param_type_name == "option"]
    variables = {f"LABWATT_{option.upper()}": option for option in options}
    assert defaults.keys() <= variables.keys()
    with monkeypatch.context() as patch:
        for variable in variables:
            patch.setenv(variable, "1")
        context = command.make_context(name, arguments, resilient_parsing=True)
    sources = {option: context.get_parameter_source(option).name for option in options}
    assert sources == dict.fromkeys(options, "ENVIRONMENT")


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_a_units_environment_file_can_set_every_option(unit, monkeypatch):
    assert unit_values(unit, "EnvironmentFile")
    assert_settings_hold(*unit_command(unit), monkeypatch)


def test_the_bridges_unit_keeps_its_queue_where_the_environment_file_says(tmp_path):
    arguments, environment = unit_command(ROOT / "deploy/systemd/labwatt-bridge.service")
    (tmp_path / "bridge.toml").write_text(lis.config())
    # Every path of the unit is moved into the test's own folder.
    arguments = [re.sub("^/(etc|var/lib)/labwatt", str(tmp_path), each) for each in arguments]
    environment_file = {
        "LABWATT_QUEUE": str(tmp_path / "encrypted"),
        "LABWATT_SERVER": f"unix:{tmp_path}/gateway",
        "LABWATT_PORT": "0",
        "LABWATT_METRICS_PORT": "0",
    }
    with running(*arguments, env=environment | environment_file):
        assert [path.parent.name for path in tmp_path.rglob("*.sqlite")] == ["encrypted"]


def test_a_compose_override_can_set_every_option(tool, tmp_path, monkeypatch):
    override = {"services": {"gateway": {"environment": {"LABWATT_AUDIT_DIR": "/encrypted"}}}}
    (tmp_path / "override.yaml").write_text(yaml.safe_dump(override))
    files = "-f", ROOT / "deploy/compose.yaml", "-f", tmp_path / "override.yaml"
    merged = subprocess.check_output([tool("docker-compose"), *files, "config"])
    services = yaml.safe_load(merged)["services"]
    assert services["gateway"]["environment"]["LABWATT_AUDIT_DIR"] == "/encrypted"
    assert services["gateway"]["environment"]["LABWATT_HOST"] == "0.0.0.0"
    ours = [each for each in services.values() if set(each.get("command") or ()) & SERVICES]
    assert len(ours) == 4
    for service in ours:
        assert_settings_hold(service["command"], service["environment"], monkeypatch)


def test_openvinos_telemetry_must_be_one_that_can_be_turned_off():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    requirements = {each.name: each for each in map(Requirement, dependencies)}
    telemetry = requirements["openvino-telemetry"]
    assert telemetry.marker is None
    # These have no opt-out variable.
    assert not list(telemetry.specifier.filter(["2024.1.0", "2025.1.0", "2025.2.0"]))
    pinned = re.search(r"openvino-telemetry==(\S+)", (ROOT / "constraints.txt").read_text())[1]
    assert pinned in telemetry.specifier
