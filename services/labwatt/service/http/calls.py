"""Gathers the HTTP requests that have arrived together, for their method to answer at once."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from aiohttp import web
from google.protobuf.message import Message

from labwatt.core.errors import InputError
from labwatt.service.http.route import Exchange
from labwatt.service.method import (
    MAX_BATCH_CALLS,
    BatchMethod,
    Call,
    Method,
    Serialisable,
    answer_batch,
)

T = TypeVar("T")

# Translating this much takes a few milliseconds at worst.
_INLINE_BYTES = 2**14
# aiohttp takes a few turns of the loop to read and answer a request, so at any moment most of the
# callers are at another step. Gathering goes on for as long as each turn brings more of them.
_MOST_FURTHER_TURNS = 3


class Arrivals:
    """The calls that are arriving together. No timer holds them, so a lone call never waits."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.thread_id = threading.get_ident()
        # Large bodies are translated one at a time, which bounds the memory that parsing takes.
        self.translator = ThreadPoolExecutor(1, "http")
        self._calls: defaultdict[BatchMethod, list[Call]] = defaultdict(list)
        self._is_gathering = False
        self._came_alone = True

    def add(self, method: BatchMethod, call: Call) -> None:
        """Has the method answer the call, once the others that have arrived have been read.

        While calls have been coming alone, the first of a turn is answered at once.
        """
        is_first, self._is_gathering = not self._is_gathering, True
        if is_first:
            self.loop.call_soon(self._answer)
        if is_first and self._came_alone:
            answer_batch(method.answer, [call])
        else:
            self._calls[method].append(call)

    def _answer(self, earlier_count: int = 0, turns_left: int = _MOST_FURTHER_TURNS) -> None:
        count = sum(map(len, self._calls.values()))
        if count > earlier_count and turns_left:
            self.loop.call_soon(self._answer, count, turns_left - 1)
            return
        arrived, self._calls, self._is_gathering = self._calls, defaultdict(list), False
        # The first call may have been answered already.
        self._came_alone = self._came_alone + count == 1
        for method, calls in arrived.items():
            for start in range(0, len(calls), MAX_BATCH_CALLS):
                answer_batch(method.answer, calls[start : start + MAX_BATCH_CALLS])


class HttpCall(Call):
    """A call whose answer a route awaits on the event loop."""

    __slots__ = ("_arrivals", "_headers", "may_wait", "outcome")

    def __init__(self, arrivals: Arrivals, headers: Mapping[str, str]) -> None:
        self._arrivals, self._headers, self.received_at = arrivals, headers, time.monotonic()
        # An error is a result too, since asyncio would log one that nobody is left to take.
        self.outcome: asyncio.Future[Serialisable | bytes | Exception] = (
            arrivals.loop.create_future()
        )

    def header(self, name: str) -> str:
        return self._headers.get(name, "")

    def respond(self, response: Serialisable | bytes) -> None:
        self._on_loop(self._settle, response)

    def fail(self, error: Exception) -> None:
        self._on_loop(self._settle, error)

    def on_cancel(self, callback: Callable[[], object]) -> None:
        def when_done(outcome: asyncio.Future[Any]) -> None:
            if outcome.cancelled():
                callback()

        self._on_loop(self.outcome.add_done_callback, when_done)

    def resume(self, step: Callable[[], None]) -> None:
        self._on_loop(step)

    def _settle(self, answer: Serialisable | bytes | Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_result(answer)

    def _on_loop(self, step: Callable[..., object], *arguments: object) -> None:
        if threading.get_ident() == self._arrivals.thread_id:
            step(*arguments)
        else:
            self._arrivals.loop.call_soon_threadsafe(step, *arguments)


class AiohttpExchange(Exchange):
    """A request that aiohttp received."""

    __slots__ = ("_arrivals", "_request", "has_method_failed")

    def __init__(
        self, request: web.BaseRequest, path_values: Mapping[str, str], arrivals: Arrivals
    ) -> None:
        self._request, self._arrivals = request, arrivals
        self.headers, self.path_values = request.headers, path_values
        # Whether a method failed the call, and so has logged and counted that itself.
        self.has_method_failed = False

    def query(self, *names: str) -> dict[str, str]:
        if not self._request.rel_url.raw_query_string:
            return {}
        sent: Mapping[str, str] = self._request.query
        values = dict(sent)
        if len(values) < len(sent):
            raise InputError("The URL has a parameter twice: give each once.")
        for name in values:
            if name not in names:
                fix = f"use {', '.join(names)}" if names else "leave it out"
                raise InputError(f"The URL takes no parameter {name[:64]!r}: {fix}.")
        return values

    async def call(self, method: Method, name: str, request: Message, may_wait: bool = True) -> Any:
        if not isinstance(method, BatchMethod):
            return await method(request, self.caller, self.deadline)
        call = HttpCall(self._arrivals, self.headers)
        # The pipeline judges a call's cost by the size of its message, and not of its JSON.
        call.method_name, call.request, call.size_bytes = name, request, request.ByteSize()
        call.caller, call.deadline = self.caller, self.deadline
        call.held_bytes, call.may_wait = len(self.body), may_wait
        self._arrivals.add(method, call)
        answer = await call.outcome
        if isinstance(answer, Exception):
            self.has_method_failed = True
            raise answer
        return answer

    async def work(self, step: Callable[..., T], *arguments: object, reply_bytes: int = 0) -> T:
        if len(self.body) + reply_bytes <= _INLINE_BYTES:
            return step(*arguments)
        arrivals = self._arrivals
        return await arrivals.loop.run_in_executor(arrivals.translator, step, *arguments)
