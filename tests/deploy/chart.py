"""The chart, and values that turn on all of it."""

from pathlib import Path

import yaml

from tests.bridge import lis

CHART = Path(__file__).resolve().parents[2] / "helm/labwatt"
WORKLOADS = ("DaemonSet", "Deployment", "StatefulSet")
EVERYTHING = {
    "bridge": {"enabled": True, "config": lis.config(top='mapping = "mapping.toml"')},
    "gateway": {"httpPort": 8080, "powerBudget": "1kW"},
    "mapping": "format_version = 1",
    "meter": {"namespace": "meters"},
    "audit": {"retentionDays": 400},
}


def rendered(helm, values):
    result = helm(values, "template", "--api-versions=monitoring.coreos.com/v1")
    assert result.returncode == 0, result.stderr
    return {
        (each["kind"], each["metadata"]["name"]): each
        for each in yaml.safe_load_all(result.stdout)
        if each
    }
