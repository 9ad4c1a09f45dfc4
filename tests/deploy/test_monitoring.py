import json
import re
import subprocess
import threading
import urllib.parse
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import jsonschema
import pytest
import yaml

from labwatt.bundle.store import Store
from labwatt.lab.schema import Spread
from loadtest.benchmarks.powercap import Powercap
from tests.bridge.lis import config, oru, send
from tests.support.bundles import FIELDS, TASK, VALUES, add_version, request
from tests.support.certificates import Authority
from tests.support.servers import eventually, free_port, outcome, program, running

ROOT = Path(__file__).resolve().parents[2]
FILES = ROOT / "helm/labwatt/files"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in FILES.glob("dashboards/*.json")}
RULE_TESTS = sorted(ROOT.glob("deploy/prometheus/*.test.yaml"))
PANELS = [panel for dashboard in DASHBOARDS.values() for panel in dashboard["panels"]]
RULES = [
    rule
    for group in yaml.safe_load((FILES / "rules.yaml").read_text())["groups"]
    for rule in group["rules"]
]


def test_the_rules_pass_their_tests(tool):
    subprocess.run([tool("promtool"), "test", "rules", *RULE_TESTS], check=True)


def test_every_alert_is_tested_and_says_what_to_do():
    files = [*RULE_TESTS, Path(__file__).with_name("test_silent_feed.py")]
    tests = "".join(path.read_text() for path in files)
    for alert in (rule for rule in RULES if "alert" in rule):
        assert f'alertname="{alert["alert"]}"' in tests
        assert alert["annotations"].keys() == {"summary", "description"}


def test_the_dashboards_fit_grafanas_schema(tool):
    """Grafana publishes it as TypeScript, in @grafana/schema, which lies beside the converter."""
    converter = Path(tool("ts-json-schema-generator"))
    types = converter.parents[1] / "@grafana/schema/dist/types/raw/dashboard/x/types.gen.d.ts"
    schema = json.loads(
        subprocess.check_output([converter, "--path", types, "--type=Dashboard", "--no-type-check"])
    )
    assert len(DASHBOARDS) == 3
    for dashboard in DASHBOARDS.values():
        jsonschema.validate(dashboard, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(dashboard | {"panels": [PANELS[0] | {"gridpos": {}}]}, schema)
    assert all(
        panel["description"] and panel["fieldConfig"]["defaults"]["unit"] for panel in PANELS
    )


@pytest.fixture
def scraped(tmp_path):
    """Every service under a varied load, and the addresses of their metrics."""
    usual = Spread(p0_1=0, p1=0, median=5, p99=20, p99_9=30)
    add_version(
        store := tmp_path / "models",
        fields=(FIELDS[0].model_copy(update={"spread": usual}), *FIELDS[1:]),
    )
    add_version(store, shift=1)
    Store(store).set_live(TASK, Store(store).live(TASK).shadowing("2"))
    # Nothing listens at the destination. Its authority is there for the metrics of certificates.
    authority = f'ca = "{Authority(tmp_path).path}"'
    (tmp_path / "lis.toml").write_text(config(free_port(), destination=authority))
    calls = [
        request(),
        request(min_auroc=0.8),
        request(min_auroc=0.99),
        request(VALUES | {"ph": None, "wbc": 40}),
        request(VALUES | {"nitrite": "?!"}),
    ]
    powercap, stopping = Powercap(tmp_path), threading.Event()
    with ExitStack() as stack:

        def start(*arguments, until="Serving on"):
            return stack.enter_context(running(*arguments, "--metrics-port=0", until=until))

        stack.enter_context(powercap.following(None))
        meter = start("meter", *powercap.options, until="Metrics on")
        shared = (
            store,
            "--port=0",
            f"--meter-address={urllib.parse.urlsplit(meter.metrics_url).netloc}",
        )
        backends = {name: start("backend", name, *shared) for name in ("trees", "neural")}
        gateway = start(
            "gateway",
            *shared,
            "--power-budget=1kW",
            *(f"--{name}={each.address}" for name, each in backends.items()),
        )
        bridge = start(
            "bridge",
            tmp_path / "lis.toml",
            "--queue",
            tmp_path,
            "--port=0",
            "--server",
            gateway.address,
        )
        send(bridge.port, oru("1"))
        client = stack.enter_context(gateway.client())

        def load():
            while not stopping.wait(0.02):
                for call in calls:
                    outcome(client.predict, call)

        (loader := threading.Thread(target=load)).start()
        stack.callback(loader.join)
        stack.callback(stopping.set)
        yield [each.metrics_url for each in (meter, gateway, bridge, *backends.values())]


def test_a_real_prometheus_has_data_for_every_panel_and_rule(scraped, tool, tmp_path):
    for url in scraped:
        with urllib.request.urlopen(url) as page:
            subprocess.run([tool("promtool"), "check", "metrics"], input=page.read(), check=True)

    settings = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["rule_files"] = [str(FILES / name) for name in settings["rule_files"]]
    targets = [urllib.parse.urlsplit(url).netloc for url in scraped]
    settings["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
    (tmp_path / "prometheus.yml").write_text(yaml.dump(settings))
    address = f"127.0.0.1:{free_port()}"

    def has_data(query):
        for variable, value in {"$task": ".*", "$__rate_interval": "1m", "$__range": "1h"}.items():
            query = query.replace(variable, value)
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with suppress(OSError), urllib.request.urlopen(url) as reply:
            return any(each["value"][1] != "NaN" for each in json.load(reply)["data"]["result"])
        return False

    def wait_for_data(query):
        with suppress(AssertionError):
            return eventually(lambda: has_data(query), 180)
        pytest.fail(f"Prometheus has no data for {query}")

    queries = [target["expr"] for panel in PANELS for target in panel["targets"]]
    # A query that falls back to 0 would pass with a misspelt name, and so would a quiet alert.
    names = re.findall(
        r"(?<![\w:])labwatt_\w+", " ".join(queries + [rule["expr"] for rule in RULES])
    )
    options = (
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/tsdb",
        f"--web.listen-address={address}",
    )
    with program(tool("prometheus"), *options):
        for query in "count(up == 1) == 5", *sorted({*queries, *names}):
            wait_for_data(query)


def test_compose_publishes_on_loopback_only_and_mounts_what_exists(tool):
    command = [
        tool("docker-compose"),
        "-f",
        ROOT / "deploy/compose.yaml",
        "--profile=load",
        "config",
    ]
    services = yaml.safe_load(subprocess.check_output(command))["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {
        "127.0.0.1"
    }
    mounts = [
        volume
        for each in services.values()
        for volume in each["volumes"]
        if volume["type"] == "bind"
    ]
    assert mounts and all(Path(volume["source"]).exists() for volume in mounts)
    scraped = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())[
        "scrape_configs"
    ][0]
    assert {
        target.partition(":")[0] for target in scraped["static_configs"][0]["targets"]
    } <= services.keys()
