"""`serve --split`: starts the commands that a deployment would, and looks after them."""

import asyncio
import logging
import os
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Self, get_args
from urllib.parse import urlsplit

import typer

from labwatt.backends.workers import QueueSettings, WorkSettings
from labwatt.bundle.manifest import BackendName
from labwatt.cli.settings import as_arguments
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.service import GatewaySettings
from labwatt.service.lifecycle import SUPERVISED, repeating

log = logging.getLogger(__name__)

_RESTART_SECONDS = 1


class _Child:
    def __init__(self, *arguments: str) -> None:
        self._arguments = arguments

    async def __aenter__(self) -> Self:
        await self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            self.process.terminate()
        await self.process.wait()

    async def next_line(self) -> str:
        """Of its standard output. A child that ends instead has already said why."""
        assert self.process.stdout
        if line := await self.process.stdout.readline():
            return line.decode().strip()
        raise typer.Exit(await self.process.wait() and 1)

    async def restart_if_ended(self) -> None:
        if (status := self.process.returncode) is not None:
            log.error("Restarting", extra={"command": self._arguments[:2], "status": status})
            await self._start()

    async def _start(self) -> None:
        # Settings arrive as options. The gateway's port or TLS must not leak to the backends.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("LABWATT_")}
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "labwatt", *self._arguments),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=environment | {SUPERVISED: "1"},
            # Ctrl-C then reaches only us, and the gateway can drain before its backends stop.
            start_new_session=True,
        )


async def serve_split(
    directory: Path,
    listen: GatewaySettings,
    work: WorkSettings,
    audit: AuditSettings,
    energy: EnergySettings,
    stop: asyncio.Event,
) -> None:
    async with AsyncExitStack() as children:
        start = children.enter_async_context
        # Sockets in a private folder: no other user can go round the gateway's checks.
        sockets = Path(children.enter_context(tempfile.TemporaryDirectory(prefix="labwatt-")))
        if energy.needs_meter_process:
            meter = await start(_Child("meter", "--metrics-port=0", *as_arguments(energy)))
            energy = energy.through(urlsplit((await meter.next_line()).split()[-1]).netloc)

        shared = [str(directory), *as_arguments(energy)]
        backends = {
            name: await start(
                _Child(
                    "backend", name, *shared, *as_arguments(work), f"--unix-socket={sockets / name}"
                )
            )
            for name in get_args(BackendName)
        }
        for backend in backends.values():
            await backend.next_line()
            await start(repeating(backend.restart_if_ended, _RESTART_SECONDS))

        queue = QueueSettings(threads=work.threads, queue_length=work.queue_length)
        options = [
            argument for record in (listen, queue, audit) for argument in as_arguments(record)
        ]
        addresses = [f"--{name}=unix:{sockets / name}" for name in backends]
        gateway = await start(_Child("gateway", *shared, *options, *addresses))
        await _relay_until(stop, gateway)


async def _relay_until(stop: asyncio.Event, gateway: _Child) -> None:
    stopping = asyncio.create_task(stop.wait())
    while not stop.is_set():
        line = asyncio.create_task(gateway.next_line())
        await asyncio.wait([line, stopping], return_when=asyncio.FIRST_COMPLETED)
        if not line.cancel():
            print(line.result(), flush=True)
