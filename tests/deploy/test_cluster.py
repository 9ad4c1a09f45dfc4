"""The chart on a real API server and scheduler. Their nodes are only records, so no pod runs."""

import json
import ssl
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress

import pytest
import yaml

from tests.deploy.chart import CHART, EVERYTHING, WORKLOADS, rendered
from tests.support.certificates import Authority
from tests.support.servers import eventually, free_port, program

PODS = "/api/v1/namespaces/lab/pods"
CLAIMS = "/api/v1/namespaces/lab/persistentvolumeclaims"
DEPLOYMENTS = "/apis/apps/v1/namespaces/lab/deployments"


@pytest.fixture
def cluster(tool, tmp_path):
    """A real API server with no nodes: a function that gets or posts, and its kubeconfig."""
    authority = Authority(tmp_path)
    cert, key = authority.issue("api")
    (tmp_path / "tokens").write_text("secret,admin,1,system:masters")
    store, peer, server = (f"127.0.0.1:{free_port()}" for _ in range(3))
    trust = ssl.create_default_context(cafile=authority.path)

    def api(path, body=None):
        headers = {"Authorization": "Bearer secret", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        call = urllib.request.Request(f"https://{server}{path}", data, headers)
        try:
            with urllib.request.urlopen(call, context=trust) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            return json.load(error)

    def namespace(name, level):
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        with suppress(OSError):
            made = api("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
            return made["kind"] == "Namespace"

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
            # Nor would a node ever lose the taint of one that is not ready.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ),
    ):
        eventually(lambda: namespace("lab", "restricted"), 120)
        assert namespace("meters", "privileged")
        yield api, f"--kubeconfig={tmp_path}/kubeconfig"


def test_a_real_api_server_accepts_the_chart_as_restricted(helm, cluster, tool):
    api, kubeconfig = cluster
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
            verdict = api(
                "/api/v1/namespaces/lab/pods?dryRun=All", {"metadata": {"name": name}, "spec": spec}
            )
            if kind == "DaemonSet":
                assert "violates PodSecurity" in verdict["message"]
            else:
                assert verdict["kind"] == "Pod", verdict


def test_an_upgrade_keeps_claims_that_were_made_for_many_nodes(helm, cluster):
    api, kubeconfig = cluster

    def claims():
        return {each["metadata"]["uid"]: each["spec"] for each in api(CLAIMS)["items"]}

    # These were the first release's defaults.
    shared = {claim: {"accessModes": ["ReadWriteMany"]} for claim in ("models", "audit")}
    assert helm(shared, "install", kubeconfig).returncode == 0
    before = claims()
    upgraded = helm({}, "upgrade", "--reset-values", kubeconfig)
    assert upgraded.returncode == 0, upgraded.stderr
    assert claims() == before and len(before) == 2
    assert "podAffinity" not in str(api(DEPLOYMENTS)["items"])


def test_by_default_every_pod_that_mounts_a_claim_is_given_the_same_node(helm, cluster, tool):
    api, kubeconfig = cluster
    room = {"cpu": "8", "memory": "16Gi", "pods": "100"}
    for name in ("a", "b", "c"):
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
        api("/api/v1/nodes", {"metadata": metadata, "status": {"capacity": room}})
    assert helm({}, "install", kubeconfig).returncode == 0
    assert [each["spec"]["accessModes"] for each in api(CLAIMS)["items"]] == [["ReadWriteOnce"]] * 2

    copier = (CHART.parents[1] / "deploy/models-pod.yaml").read_text()
    copier = yaml.safe_load(copier.replace("instance: labwatt", "instance: lab"))
    templates = [each["spec"]["template"] for each in api(DEPLOYMENTS)["items"]]
    # A rolling update has a second pod of each deployment beside the first.
    for number, pod in enumerate([copier, *templates, *templates, copier]):
        # No controller binds the claims here, and a pod would wait for that.
        spec = pod["spec"] | {"volumes": [{"name": v["name"]} for v in pod["spec"]["volumes"]]}
        metadata = pod["metadata"] | {"name": f"pod-{number}"}
        assert api(PODS, {"metadata": metadata, "spec": spec})["kind"] == "Pod"

    def nodes():
        return [pod["spec"].get("nodeName") for pod in api(PODS)["items"]]

    with program(tool("kube-scheduler"), kubeconfig, "--leader-elect=false", "--secure-port=0"):
        eventually(lambda: all(nodes()), 120)
    assert len(nodes()) == 10 and len(set(nodes())) == 1
