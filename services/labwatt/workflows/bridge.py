"""Runs the HL7 bridge against a gateway, or previews what it would do with some messages."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from labwatt.bridge.clock import Clock
from labwatt.bridge.config import load_config
from labwatt.bridge.preview import Preview
from labwatt.bridge.service import Bridge
from labwatt.bridge.settings import BridgeSettings
from labwatt.core.errors import InputError
from labwatt.service.lifecycle import run_service
from labwatt.service.reloading import Reloading
from labwatt.service.tracing.environment import open_tracer
from labwatt.workflows.options import ServerOptions
from labwatt_client.channel import is_local


def run_bridge(config_file: Path, settings: BridgeSettings, gateway: ServerOptions) -> None:
    """Serves MLLP until the process is told to stop. SIGHUP reloads the configuration."""
    # Until the bridge is up, the signal would end the process.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    config = load_config(config_file)
    secure = gateway.server_ca or gateway.client_cert or settings.insecure
    if gateway.server and not (secure or is_local(gateway.server)):
        raise InputError(
            f"Lab values would travel to {gateway.server} in the clear: "
            "add --server-ca, or accept the risk with --insecure."
        )
    files = gateway.server_ca, gateway.client_cert, gateway.client_key, gateway.token_file
    client = Reloading(files, gateway.client)

    async def serve(stop: asyncio.Event) -> None:
        with open_tracer("bridge") as tracer:
            certificates = gateway.server_ca, gateway.client_cert
            bridge = Bridge(config, settings, client.current, Clock(), tracer, certificates)
            # The loop runs this only once the bridge is up, and has nothing else to do meanwhile.
            reload = partial(bridge.reload, partial(load_config, config_file))
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload)
            with bridge.running():
                await stop.wait()

    run_service("bridge", serve)


@contextmanager
def previewing(config_file: Path, gateway: ServerOptions) -> Iterator[Preview]:
    """Opens a bridge that stores and sends nothing. It scores only if a server is named."""
    config = load_config(config_file)
    with gateway.client() if gateway.server else nullcontext() as client:
        yield Preview(config, client)
