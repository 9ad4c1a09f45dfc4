"""Starts labwatt's services as child processes, restarts them, and stops them in order."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Self

from labwatt.core.background import repeating
from labwatt.service.lifecycle import SUPERVISED

log = logging.getLogger(__name__)

_RESTART_SECONDS = 1
_FROZEN_SECONDS = 10


class ChildEndedError(Exception):
    """A child process ended by itself. It has already said why, on standard error."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


class Child:
    """One `labwatt` command, which runs for as long as this is entered."""

    def __init__(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        self._arguments = arguments
        self._variables = variables

    async def __aenter__(self) -> Self:
        await self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            self._process.terminate()
            # A process that was suspended would otherwise never act on the signal.
            self._process.send_signal(signal.SIGCONT)
        await self._process.wait()

    async def next_line(self) -> str:
        """Returns the next line that the child prints, or raises `ChildEndedError`."""
        assert self._process.stdout
        if line := await self._process.stdout.readline():
            return line.decode().strip()
        raise ChildEndedError(await self._process.wait())

    async def relay_output_until(self, stop: asyncio.Event) -> None:
        """Prints whatever the child prints, until `stop` is set or the child ends."""
        stopping = asyncio.create_task(stop.wait())
        while not stop.is_set():
            line = asyncio.create_task(self.next_line())
            await asyncio.wait([line, stopping], return_when=asyncio.FIRST_COMPLETED)
            if line.done():
                print(line.result(), flush=True)
            else:
                line.cancel()

    async def restart_if_lost(self, socket: Path) -> None:
        """Starts the command again if its process has ended, or is frozen at this socket."""
        if await _is_frozen(socket):
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
        if (status := self._process.returncode) is not None:
            log.error("Restarting", extra={"command": self._arguments[:2], "status": status})
            await self._start()

    async def _start(self) -> None:
        # Settings arrive as options. The gateway's port or TLS must not leak to the backends.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("LABWATT_")
        }
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "labwatt", *self._arguments),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={**environment, **self._variables, SUPERVISED: "1"},
            # Ctrl-C then reaches only us, and the gateway can drain before its backends stop.
            start_new_session=True,
        )


async def _is_frozen(socket: Path) -> bool:
    """Says whether a gRPC server fails to greet a new connection, which it does even when busy."""
    try:
        async with asyncio.timeout(_FROZEN_SECONDS):
            reader, writer = await asyncio.open_unix_connection(socket)
            with closing(writer):
                await reader.read(1)
    except TimeoutError:
        return True
    except OSError:
        pass  # Nothing listens, so the process is still starting or has ended.
    return False


class Supervisor(AsyncExitStack):
    """Owns child processes. On leaving, it stops them in the reverse order of their starting."""

    async def start(self, *arguments: str, variables: Mapping[str, str] | None = None) -> Child:
        """Starts `labwatt` with these arguments and variables, without waiting for it."""
        return await self.enter_async_context(Child(arguments, variables or {}))

    async def keep_running(self, child: Child, socket: Path) -> None:
        """Waits until the child listens at `socket`, and then restarts it if it ends or freezes."""
        await child.next_line()
        restart = partial(child.restart_if_lost, socket)
        await self.enter_async_context(repeating(restart, _RESTART_SECONDS, name="supervisor"))
