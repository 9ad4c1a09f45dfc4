import hashlib
import ssl
import urllib.error
import urllib.request
from types import SimpleNamespace

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from labwatt.core.errors import UnavailableError
from labwatt.gateway.api.diagnostics import DiagnosticsApi
from labwatt.gateway.api.open_inference.api import OpenInferenceApi
from labwatt.service import reloading
from labwatt.service.callers import Callers
from labwatt.service.listen import ListenSettings
from labwatt_client import Client, Tls
from tests.support.bundles import add_version, request
from tests.support.certificates import Authority
from tests.support.servers import (
    call_error,
    eventually,
    failure,
    labwatt,
    outcome,
    running,
    serving,
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    add_version(folder)
    add_version(folder, task="hiv")
    return folder


def tls_options(authority, name, mutual=True):
    cert, key = authority.issue(name)
    return ["--tls-cert", cert, "--tls-key", key, *["--client-ca", authority.path] * mutual]


def ask(server, **options):
    with server.client(retry=False, **options) as client:
        answer = outcome(client.predict, request())
    return answer if isinstance(answer, StatusCode) else StatusCode.OK


def http_status(url, authority, identity=()):
    context = ssl.create_default_context(cafile=authority.path)
    if identity:
        context.load_cert_chain(*identity)
    try:
        with urllib.request.urlopen(url, context=context) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["serve", "--host=0.0.0.0"], "--insecure"),
        (["backend", "trees", "--host=::", "--tls-cert=a", "--tls-key=b"], "--client-ca or"),
        (["serve", "--tls-cert=a"], "go together"),
        (["serve", "--tls-cert=absent.pem", "--tls-key=b"], "absent.pem"),
        (["serve", f"--tls-cert={__file__}", f"--tls-key={__file__}"], "give PEM"),
        (["serve", f"--callers={__file__}"], "not TOML"),
        (["gateway", "--trees=dns:///trees.invalid:1"], "in the clear"),
    ],
)
def test_unsafe_or_broken_settings_stop_the_start(store, options, words):
    assert words in failure(*options, store, "--port=0")


def test_a_token_is_not_sent_in_the_clear():
    with pytest.raises(ValueError, match="in the clear"):
        Client("gateway.invalid:1", token="secret")


def test_tokens_name_callers_and_limit_their_tasks(store, tmp_path):
    authority, callers = Authority(tmp_path), tmp_path / "callers.toml"
    digest = hashlib.sha256(b"secret").hexdigest()
    callers.write_text(f'[[callers]]\nname = "lis"\ntoken_sha256 = "{digest}"\ntasks = ["uti"]')
    options = [*tls_options(authority, "gateway", mutual=False), "--callers", callers]
    tls = Tls(authority.path)
    with serving(store, *options, "--audit-dir", tmp_path) as server:
        assert ask(server) == StatusCode.UNAVAILABLE
        assert ask(server, tls=tls) == StatusCode.UNAUTHENTICATED
        assert ask(server, tls=tls, token=digest) == StatusCode.UNAUTHENTICATED
        with grpc.secure_channel(server.address, tls.credentials()) as channel:
            for service in DiagnosticsApi.SERVICE, OpenInferenceApi.SERVICE:
                for method in service.methods:
                    send = channel.stream_stream(f"/{service.full_name}/{method.name}")
                    assert send(iter([b""]), timeout=60).code() == StatusCode.UNAUTHENTICATED
        with server.client(tls=tls, token="secret") as client:
            client.predict(request())
            assert [task.name for task in client.tasks()] == ["uti"]
            assert list(client.status().live_versions) == ["uti"]
            denied = call_error(client.predict, request(task="hiv"))
            assert denied.code == StatusCode.PERMISSION_DENIED
        assert "lis, request" in labwatt("audit", "S1", "--audit-dir", tmp_path).stdout

        callers.write_text("")
        eventually(lambda: ask(server, tls=tls, token="secret") == StatusCode.UNAUTHENTICATED)
        assert "secret" not in server.log()


def listing(*names):
    """A callers file in which each name is also that caller's token."""
    digests = {name: hashlib.sha256(name.encode()).hexdigest() for name in names}
    return "".join(f'[[callers]]\nname = "{n}"\ntoken_sha256 = "{d}"\n' for n, d in digests.items())


def test_nobody_is_let_in_while_the_callers_file_is_broken(store, tmp_path):
    authority, callers, token = Authority(tmp_path), tmp_path / "callers.toml", tmp_path / "token"
    callers.write_text(listing("lis", "leaver"))
    token.write_text("lis")
    options = [*tls_options(authority, "gateway", mutual=False), "--callers", callers]
    tls = Tls(authority.path)
    with serving(store, *options) as server:
        readyz = server.metrics_url.replace("metrics", "readyz")
        assert ask(server, tls=tls, token="leaver") == StatusCode.OK
        callers.write_text(listing("lis") + "tasks = [uti]")
        eventually(lambda: ask(server, tls=tls, token="leaver") == StatusCode.UNAVAILABLE)
        assert ask(server, tls=tls, token="lis") == StatusCode.UNAVAILABLE
        eventually(lambda: http_status(readyz, authority) == 503)
        with grpc.secure_channel(server.address, tls.credentials()) as channel:
            check, asked = (
                health_pb2_grpc.HealthStub(channel).Check,
                health_pb2.HealthCheckRequest(),
            )
            eventually(lambda: check(asked).status == health_pb2.HealthCheckResponse.NOT_SERVING)
        where = "--server", server.address, "--server-ca", authority.path, "--token-file", token
        status = labwatt("status", *where, check=False)
        assert status.returncode == 1
        assert all(words in status.stdout for words in ("NOT READY", "not TOML"))
        with server.client(tls=tls, token="stranger", retry=False) as stranger:
            assert str(callers) not in str(call_error(stranger.status))

        callers.write_text(listing("lis"))
        eventually(lambda: ask(server, tls=tls, token="lis") == StatusCode.OK)
        assert ask(server, tls=tls, token="leaver") == StatusCode.UNAUTHENTICATED
        eventually(lambda: http_status(readyz, authority) == 200)


@pytest.mark.parametrize("name", ["callers", "client_ca"])
@pytest.mark.parametrize("damage", [b"[[caller]]", b"\xff", None])
def test_a_broken_file_holds_only_for_seconds_after_it_was_seen_whole(
    tmp_path, monkeypatch, name, damage
):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(reloading, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    authority, listed = Authority(tmp_path), tmp_path / "callers.toml"
    listed.write_text(listing("lis"))
    cert, key = authority.issue("gateway")
    listen = ListenSettings(tls_cert=cert, tls_key=key, client_ca=authority.path, callers=listed)
    callers, path = Callers(listen), getattr(listen, name)
    whole = path.read_bytes()

    def spoil_and_call(seconds_later):
        path.unlink(missing_ok=True) if damage is None else path.write_bytes(damage)
        clock.seconds += seconds_later
        return callers.identify("Bearer lis", [])

    assert spoil_and_call(seconds_later=2).name == "lis"
    with pytest.raises(UnavailableError, match=path.name):
        spoil_and_call(seconds_later=2)
    path.write_bytes(whole)
    clock.seconds += 2
    assert callers.identify("Bearer lis", []).name == "lis"
    # The bridge looks at the files only when a message comes, which may be hours later.
    with pytest.raises(UnavailableError):
        spoil_and_call(seconds_later=3600)


def test_mutual_tls_on_every_connection_and_new_certificates_without_a_restart(store, tmp_path):
    authority, only_gateway = Authority(tmp_path), tmp_path / "callers.toml"
    only_gateway.write_text('[[callers]]\nname = "gateway"\ncertificate = "gateway"')
    lis, stranger = authority.issue("lis"), Authority(tmp_path, "other").issue("stranger")
    backend_options = [*tls_options(authority, "trees"), "--callers", only_gateway, "--port=0"]
    with running("backend", "trees", store, *backend_options) as trees:
        options = [*tls_options(authority, "gateway"), "--port=0", "--metrics-port=0"]
        options += ["--trees", trees.address, "--backend-ca", authority.path]
        options += ["--backend-cert", tmp_path / "gateway.pem"]
        options += ["--backend-key", tmp_path / "gateway.key"]
        with running("gateway", store, *options) as gateway:
            known = Tls(authority.path, *lis)
            assert ask(gateway, tls=known) == StatusCode.OK
            assert ask(gateway, tls=Tls(authority.path)) == StatusCode.UNAVAILABLE
            assert ask(gateway, tls=Tls(authority.path, *stranger)) == StatusCode.UNAVAILABLE
            assert http_status(gateway.metrics_url, authority) == 401
            assert http_status(gateway.metrics_url.replace("metrics", "readyz"), authority) == 200

            renewed = Authority(tmp_path)
            for name in ("lis", "gateway", "trees"):
                renewed.issue(name)
            eventually(lambda: ask(gateway, tls=known) == StatusCode.OK)
            assert http_status(gateway.metrics_url, renewed, lis) == 200


def test_a_backend_can_be_limited_to_the_gateway(store, tmp_path):
    authority, only_gateway = Authority(tmp_path), tmp_path / "callers.toml"
    only_gateway.write_text('[[callers]]\nname = "gateway"\ncertificate = "gateway"')
    cert, key = authority.issue("lis")
    backend_options = [*tls_options(authority, "trees"), "--callers", only_gateway, "--port=0"]
    with running("backend", "trees", store, *backend_options) as trees:
        options = ["--trees", trees.address, "--backend-ca", authority.path, "--port=0"]
        options += ["--backend-cert", cert, "--backend-key", key]
        with running("gateway", store, *options) as impostor, impostor.client() as client:
            assert "caller is not known" in str(call_error(client.predict, request()))
