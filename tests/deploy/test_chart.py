import base64
import json
import random
import re
import ssl
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import yaml
from cryptography import x509
from grpc import StatusCode

from labwatt_client import Client, Tls
from loadtest.benchmarks.powercap import Powercap
from tests.bridge import lis
from tests.support.bundles import add_version, probability, request
from tests.support.certificates import Authority
from tests.support.servers import eventually, free_port, outcome, program, running

CHART = Path(__file__).resolve().parents[2] / "helm/labwatt"
WORKLOADS = ("DaemonSet", "Deployment", "StatefulSet")
EVERYTHING = {
    "bridge": {"enabled": True, "config": lis.config()},
    "meter": {"namespace": "meters"},
    "audit": {"retentionDays": 400},
}


@pytest.fixture
def helm(tool, tmp_path):
    def run(values, *arguments):
        (file := tmp_path / "values.json").write_text(json.dumps(values))
        command = [tool("helm"), *arguments, "lab", CHART, "--namespace=lab", "--values", file]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


def rendered(helm, values):
    result = helm(values, "template", "--api-versions=monitoring.coreos.com/v1")
    assert result.returncode == 0, result.stderr
    return {
        (each["kind"], each["metadata"]["name"]): each
        for each in yaml.safe_load_all(result.stdout)
        if each
    }


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"gateway": {"replica": 3}}, "replica"),
        ({"audit": {"retentionDays": 1}}, "retentionDays"),
        ({"bridge": {"enabled": True}}, "bridge.config"),
        ({"tls": {"generate": False}}, "tls.secrets"),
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


def test_the_host_shows_only_its_powercap_folders_and_only_to_the_meter(helm):
    mounts = []
    for name, pod in pods_in(rendered(helm, EVERYTHING)).items():
        host_paths = {
            each["name"]: each["hostPath"] for each in pod["volumes"] if "hostPath" in each
        }
        for mount in pod["containers"][0]["volumeMounts"]:
            if source := host_paths.get(mount["name"]):
                mounts.append((name, source["path"], mount["mountPath"], mount["readOnly"]))
    assert mounts == [
        ("meter", "/sys/class/powercap", "/host/sys/class/powercap", True),
        ("meter", "/sys/devices/virtual/powercap", "/host/sys/devices/virtual/powercap", True),
    ]


def test_every_setting_in_the_values_holds(helm):
    def environment(pod):
        return {each["name"]: each["value"] for each in pod["containers"][0]["env"]}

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


@pytest.fixture
def cluster(tool, tmp_path):
    """A real API server with no nodes: a function that posts to it, and its kubeconfig."""
    authority = Authority(tmp_path)
    cert, key = authority.issue("api")
    (tmp_path / "tokens").write_text("secret,admin,1,system:masters")
    store, peer, server = (f"127.0.0.1:{free_port()}" for _ in range(3))
    trust = ssl.create_default_context(cafile=authority.path)

    def post(path, body):
        headers = {"Authorization": "Bearer secret", "Content-Type": "application/json"}
        call = urllib.request.Request(f"https://{server}{path}", json.dumps(body).encode(), headers)
        try:
            with urllib.request.urlopen(call, context=trust) as reply:
                return reply.status
        except urllib.error.HTTPError as error:
            return error.read().decode()

    def namespace(name, level):
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        with suppress(OSError):
            return post("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}}) == 201

    kubeconfig = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [
            {
                "name": "test",
                "cluster": {
                    "server": f"https://{server}",
                    "certificate-authority": str(authority.path),
                },
            }
        ],
        "users": [{"name": "test", "user": {"token": "secret"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    with (
        program(
            tool("etcd"),
            f"--data-dir={tmp_path}/etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls=http://{store}",
            f"--advertise-client-urls=http://{store}",
            f"--listen-peer-urls=http://{peer}",
        ),
        program(
            tool("kube-apiserver"),
            f"--etcd-servers=http://{store}",
            "--bind-address=127.0.0.1",
            f"--secure-port={server.split(':')[1]}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--tls-cert-file={cert}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={tmp_path}/tokens",
            f"--service-account-key-file={cert}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=test",
            # With no controllers, no namespace gets its default account.
            "--disable-admission-plugins=ServiceAccount",
        ),
    ):
        eventually(lambda: namespace("lab", "restricted"), 120)
        assert namespace("meters", "privileged")
        yield post, f"--kubeconfig={tmp_path}/kubeconfig"


def test_a_real_api_server_accepts_the_chart_as_restricted(helm, cluster, tool):
    post, kubeconfig = cluster
    values = EVERYTHING | {"backends": {"vision": {"npuResource": "npu.intel.com/accel"}}}

    def authority():
        manifest = subprocess.check_output(
            [tool("helm"), "get", "manifest", "lab", "--namespace=lab", kubeconfig]
        )
        return {
            each["data"]["ca.crt"]
            for each in yaml.safe_load_all(manifest)
            if "ca.crt" in each.get("data", ())
        }

    installed = helm(values, "install", kubeconfig)
    assert installed.returncode == 0 and "PodSecurity" not in installed.stderr, installed.stderr
    assert "labwatt status" in installed.stdout
    first = authority()
    assert helm(values | {"autoscaling": {"enabled": False}}, "upgrade", kubeconfig).returncode == 0
    assert authority() == first and len(first) == 1

    for (kind, name), workload in rendered(helm, values).items():
        if kind in WORKLOADS:
            spec = workload["spec"]["template"]["spec"]
            for claim in workload["spec"].get("volumeClaimTemplates", ()):
                spec["volumes"].append(
                    claim["metadata"] | {"persistentVolumeClaim": {"claimName": "any"}}
                )
            verdict = post(
                "/api/v1/namespaces/lab/pods?dryRun=All", {"metadata": {"name": name}, "spec": spec}
            )
            assert "violates PodSecurity" in verdict if kind == "DaemonSet" else verdict == 201, (
                verdict
            )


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

    def get(name, path, *files):
        with urllib.request.urlopen(
            f"https://{addresses[name]}:9470{path}", context=context(*files)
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
            assert "labwatt_" in get(name, "/metrics", *scraper)
    assert '"caller":"bridge"' in "".join(
        map(Path.read_text, tmp_path.glob("lab-labwatt-audit/*.jsonl"))
    )
