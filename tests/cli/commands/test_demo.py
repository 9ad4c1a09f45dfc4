import re
import subprocess

from tests.support.servers import LABWATT, failure

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_the_demo_trains_serves_and_detects_with_no_outbound_connection(
    tmp_path, tool, monkeypatch
):
    # It must be labwatt that turns the runtimes' telemetry off.
    for name in ("CI", "ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT"):
        monkeypatch.delenv(name, raising=False)
    trace = tmp_path / "trace"
    strace = tool("strace"), "-f", "--seccomp-bpf", "-e", "connect,sendto,sendmsg,sendmmsg", "-o"
    demo = subprocess.run(
        [*strace, trace, *LABWATT, "demo"], capture_output=True, text=True, check=False
    )
    assert demo.returncode == 0, demo.stderr

    assert len(set(re.findall(r"(\S+) \((?:default|cheapest|best within)", demo.stdout))) > 1
    assert re.search(r"synthetic-000.jpg: [1-9] synthetic-rod", demo.stdout)
    assert "synthetic-resistant,resistant," in demo.stdout
    assert re.search(r"Errors +none", demo.stdout)
    assert re.search(r"within \S+ of those in Score", demo.stdout)
    assert "1,000 specimens were answered, and 1,000 have an outcome." in demo.stdout
    assert "The shadow version 2 would change" in demo.stdout
    assert "Verdict: passed" in demo.stdout
    peers = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', trace.read_text()))
    assert peers and peers <= LOOPBACK


def test_the_demo_writes_over_nothing(tmp_path):
    (tmp_path / "urinalysis.csv").write_text("mine")
    assert "is not empty" in failure("demo", "--out", tmp_path)
    assert "is not empty" in failure("demo", "--examples", tmp_path)
