import base64
import random
import re
import ssl
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from cryptography import x509
from grpc import StatusCode

from labwatt_client import Client, Tls
from loadtest.benchmarks.powercap import Powercap
from tests.bridge import lis
from tests.deploy.chart import CHART, EVERYTHING, WORKLOADS, rendered
from tests.support.bundles import add_version, probability, request
from tests.support.servers import eventually, outcome, running

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"gateway": {"replica": 3}}, "replica"),
        ({"audit": {"retentionDays": 1}}, "retentionDays"),
        ({"gateway": {"httpPort": 9470}}, "httpPort"),
        ({"gateway": {"powerBudget": "5"}}, "powerBudget"),
        ({"tracing": {"endpoint": "collector:4318"}}, "endpoint"),
        ({"bridge": {"enabled": True}}, "bridge.config"),
        ({"tls": {"generate": False}}, "tls.secrets"),
        ({"meter": {"sysfsPaths": None}}, "--reset-then-reuse-values"),
        ({"meter": {"sysfsPaths": ["/sys"]}}, "sysfsPaths"),
        ({"meter": {"sysfsPaths": ["/sys/class/../fs"]}}, "sysfsPaths"),
    ],
)
def test_mistaken_values_are_refused(helm, values, message):
    result = helm(values, "template")
    assert result.returncode and message in result.stderr


def test_no_policy_admits_everyone_and_the_rules_have_one_source(helm):
    objects = rendered(helm, EVERYTHING | {"monitoring": {"from": []}, "gateway": {"from": []}})
    policies = [each["spec"] for (kind, _), each in objects.items() if kind == "NetworkPolicy"]
    assert len(policies) == sum(kind in WORKLOADS for kind, _ in objects) == 6
    assert all(rule["from"] and rule["ports"] for policy in policies for rule in policy["ingress"])
    rules = yaml.safe_load((CHART / "files/rules.yaml").read_text())
    assert objects["PrometheusRule", "lab-labwatt-rules"]["spec"] == rules


def pods_in(objects):
    workloads = [each for (kind, _), each in objects.items() if kind in WORKLOADS]
    pods = [workload["spec"]["template"]["spec"] for workload in workloads]
    return {pod["containers"][0]["name"]: pod for pod in pods}


def test_only_the_meter_sees_the_host_and_only_folders_that_every_node_has(helm):
    """A virtual machine has no powercap folders, and /sys/fs has writable mounts within it."""
    mounts = []
    for name, pod in pods_in(rendered(helm, EVERYTHING)).items():
        host_paths = {
            each["name"]: each["hostPath"] for each in pod["volumes"] if "hostPath" in each
        }
        for mount in pod["containers"][0]["volumeMounts"]:
            if source := host_paths.get(mount["name"]):
                mounts.append((name, source["path"], mount["mountPath"], mount["readOnly"]))
    assert mounts == [
        ("meter", "/sys/class", "/host/sys/class", True),
        ("meter", "/sys/devices", "/host/sys/devices", True),
    ]


def test_every_setting_in_the_values_holds(helm):
    defaults = pods_in(rendered(helm, EVERYTHING))
    own = {"LABWATT_QUEUE_LENGTH": 2_000_000, "LABWATT_DRAIN_SECONDS": 0, "LABWATT_AUDIT": False}
    as_text = dict(zip(own, ("2000000", "0", "false"), strict=True))
    changed = {name: dict.fromkeys(environment(pod), "changed") for name, pod in defaults.items()}
    values = {"backends": {}}
    for name, settings in changed.items():
        parent = values["backends"] if name in ("trees", "neural", "vision") else values
        parent[name] = EVERYTHING.get(name, {}) | {"env": settings | own}
    for name, pod in pods_in(rendered(helm, values)).items():
        assert environment(pod) == changed[name] | as_text
        assert not any(argument.startswith("-") for argument in pod["containers"][0]["args"])

    with_own_meter = pods_in(rendered(helm, {"gateway": {"env": {"LABWATT_METER": "none"}}}))
    assert "LABWATT_METER_ADDRESS" not in environment(with_own_meter["gateway"])
    assert "LABWATT_METER_ADDRESS" in environment(with_own_meter["trees"])


def environment(pod):
    return {each["name"]: each["value"] for each in pod["containers"][0]["env"]}


def test_a_pods_own_settings_are_merged_with_the_charts(helm):
    zone = {"topologyKey": "zone", "labelSelector": {}}
    own = {
        "securityContext": {"runAsUser": 1_000_680_000, "fsGroup": None},
        "affinity": {"podAffinity": {REQUIRED: [zone]}},
    }
    values = {"backends": {"vision": {"pod": own, "npuGroup": 993}}}
    pods = pods_in(rendered(helm, values))
    changes = own["securityContext"] | {"supplementalGroups": [993]}
    assert pods["vision"]["securityContext"] == pods["trees"]["securityContext"] | changes
    assert isinstance(pods["vision"]["securityContext"]["runAsUser"], int)
    terms = {name: pods[name]["affinity"]["podAffinity"][REQUIRED] for name in ("vision", "trees")}
    assert terms["vision"] == [zone, *terms["trees"]]


@pytest.mark.parametrize(
    ("values", "together"),
    [
        ({}, {"gateway", "trees", "neural", "vision"}),
        ({"models": {"volume": {"nfs": {"server": "files", "path": "/"}}}}, {"gateway"}),
        ({"models": {"accessModes": ["ReadWriteMany"]}}, {"gateway"}),
        ({claim: {"accessModes": ["ReadWriteMany"]} for claim in ("models", "audit")}, set()),
    ],
)
def test_only_the_pods_of_a_read_write_once_claim_share_a_node(helm, values, together):
    objects = rendered(helm, values)
    for name in ("gateway", "trees", "neural", "vision"):
        pod, is_spread = pods_in(objects)[name], name not in together
        assert ("affinity" not in pod) == ("topologySpreadConstraints" in pod) == is_spread
        assert (("PodDisruptionBudget", f"lab-labwatt-{name}") in objects) == is_spread
        scaler = objects["HorizontalPodAutoscaler", f"lab-labwatt-{name}"]
        assert scaler["spec"]["minReplicas"] == (2 if is_spread else 1)


def test_http_and_traces_get_through_the_services_and_policies(helm):
    tracing = {"endpoint": "http://collector:4318", "env": {"OTEL_A": 0.01}, "envSecret": "otel"}
    objects = rendered(helm, EVERYTHING | {"tracing": tracing})
    for name, pod in pods_in(objects).items():
        policy = objects["NetworkPolicy", f"lab-labwatt-{name}"]["spec"]
        ports = {port["port"] for rule in policy["egress"] or () for port in rule["ports"]}
        [container], is_traced = pod["containers"], name != "meter"
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": tracing["endpoint"], "OTEL_A": "0.01"}
        assert (variables.items() <= environment(pod).items()) == is_traced
        assert (4318 in ports) == ("envFrom" in container) == is_traced
        assert ({"port": 8080} in policy["ingress"][0]["ports"]) == (name == "gateway")
        targets = objects["Service", f"lab-labwatt-{name}"]["spec"]["ports"]
        served = {port["name"]: port["containerPort"] for port in container["ports"]}
        assert {port["targetPort"]: port["port"] for port in targets} == served
    assert "OTEL" not in str(rendered(helm, EVERYTHING))


def test_a_new_mapping_restarts_the_bridge_unless_it_is_reloaded_by_hand(helm):
    def template(mapping, by_hand):
        bridge = EVERYTHING["bridge"] | {"reloadByHand": by_hand}
        objects = rendered(helm, {"mapping": mapping, "bridge": bridge})
        return objects["StatefulSet", "lab-labwatt-bridge"]["spec"]["template"]

    assert template("# old", by_hand=False) != template("# new", by_hand=False)
    assert template("# old", by_hand=True) == template("# new", by_hand=True)


def mounted(volume, objects, folder):
    """A folder that holds what the volume would."""
    path = folder / volume.get("persistentVolumeClaim", {}).get("claimName", volume["name"])
    files = {}
    if "hostPath" in volume:
        path = folder / volume["hostPath"]["path"].lstrip("/")
    elif "secret" in volume:
        path = folder / volume["secret"]["secretName"]
        files = {
            name: base64.b64decode(data).decode()
            for name, data in objects["Secret", path.name]["data"].items()
        }
    elif "configMap" in volume:
        path = folder / f"{volume['configMap']['name']}-config"
        files = objects["ConfigMap", volume["configMap"]["name"]]["data"]
    path.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (path / name).write_text(text)
    return path


def test_the_containers_own_commands_answer_over_tls(helm, tmp_path):
    """Each pod gets a loopback address for its name, and folders for its volumes."""
    order = ["meter", "trees", "neural", "vision", "gateway", "bridge"]
    subnet = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
    addresses = {name: f"{subnet}.{number}" for number, name in enumerate(order, 1)}
    objects = rendered(helm, EVERYTHING | {"tls": {"extraAddresses": [*addresses.values()]}})
    workloads = {name: each for (kind, name), each in objects.items() if kind in WORKLOADS}
    add_version(tmp_path / "lab-labwatt-models")
    powercap = Powercap(tmp_path / "sys/devices/virtual")
    (links := tmp_path / "sys/class/powercap").mkdir(parents=True)
    for zone in powercap.root.iterdir():
        (links / zone.name).symlink_to(f"../../devices/virtual/powercap/{zone.name}")
    client, scraper = (
        [
            mounted(
                {"name": "", "secret": {"secretName": f"lab-labwatt-{party}-tls"}},
                objects,
                tmp_path,
            )
            / file
            for file in ("ca.crt", "tls.crt", "tls.key")
        ]
        for party in ("client", "prometheus")
    )
    certified = {}

    def start(name):
        pod = workloads[f"lab-labwatt-{name}"]["spec"]["template"]["spec"]
        [container], volumes = (
            pod["containers"],
            {volume["name"]: volume for volume in pod["volumes"]},
        )
        folders = {
            m["mountPath"]: mounted(volumes.get(m["name"], m), objects, tmp_path)
            for m in container["volumeMounts"]
        }
        cert = x509.load_pem_x509_certificate(
            (folders["/etc/labwatt/tls"] / "tls.crt").read_bytes()
        )
        names = cert.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        certified[name] = names.get_values_for_type(x509.DNSName)

        def resolve(host):
            assert host[0] in certified[host[1]]
            return addresses[host[1]]

        def local(text):
            text = re.sub(f"^({'|'.join(folders)})", lambda mount: str(folders[mount[0]]), text)
            return re.sub(r"lab-labwatt-(\w+)\.\w+\.svc", resolve, text).replace(
                "0.0.0.0", addresses[name]
            )

        assert container["command"] == ["labwatt"]
        environment = {each["name"]: local(each["value"]) for each in container["env"]}
        environment["LABWATT_DRAIN_SECONDS"] = "0"
        # A machine that other work keeps fully busy never shows the meter its idle power.
        environment["LABWATT_IDLE_WATTS"] = str(powercap.idle_watts)
        until = "Metrics on" if name == "meter" else "Serving on"
        return running(*map(local, container["args"]), env=environment, until=until)

    def context(ca, *identity):
        made = ssl.create_default_context(cafile=ca)
        if identity:
            made.load_cert_chain(*identity)
        return made

    def get(name, path, *files, port=9470):
        with urllib.request.urlopen(
            f"https://{addresses[name]}:{port}{path}", context=context(*files)
        ) as page:
            return page.read().decode()

    with powercap.following(None), ExitStack() as stack:
        services = {name: stack.enter_context(start(name)) for name in order}
        with Client(services["gateway"].address, tls=Tls(*client)) as caller:
            answer = caller.predict(request())
            assert answer.results[0].prediction.probability == pytest.approx(probability())
            eventually(lambda: {each.source for each in caller.status().energy} == {"rapl"})
        with Client(services["gateway"].address, tls=Tls(*scraper)) as intruder:
            assert outcome(intruder.predict, request()) == StatusCode.PERMISSION_DENIED
        assert lis.send(2575, lis.oru("1"), context(*client), addresses["bridge"]) == "AA"
        eventually(lambda: 'kind="prediction"' in get("bridge", "/metrics", *scraper))
        for name in order:
            assert get(name, "/readyz", client[0]) == get(name, "/livez", client[0]) == ""
            assert "labwatt_certificate_expiry" in get(name, "/metrics", *scraper)
        assert "labwatt_power_budget_watts 1000" in get("gateway", "/metrics", *scraper)
        assert '"uti"' in get("gateway", "/v2/models/uti", *client, port=8080)
    assert '"caller":"bridge"' in "".join(
        map(Path.read_text, tmp_path.glob("lab-labwatt-audit/*.jsonl"))
    )
