"""Runs an API's async methods on the event loop, so that they cannot hold up the transport."""

import asyncio
from functools import partial

from google.protobuf.message import Message

from labwatt.core.errors import UnavailableError
from labwatt.service.method import AsyncMethod, BatchMethod, Call
from labwatt.service.rejections import Rejections


def on_event_loop(method: AsyncMethod, rejections: Rejections) -> BatchMethod:
    """Returns a batch method that makes each call a task of the loop that is now running."""
    loop = asyncio.get_running_loop()
    # The loop itself keeps only weak references to its tasks.
    tasks: set[asyncio.Task[Message]] = set()

    async def answer(call: Call) -> Message:
        return await method(call.request, call.caller, call.deadline)

    def start(calls: list[Call]) -> None:
        for call in calls:
            task = loop.create_task(answer(call))
            tasks.add(task)
            task.add_done_callback(partial(reply, call))
            call.on_cancel(partial(loop.call_soon_threadsafe, task.cancel))

    def reply(call: Call, task: asyncio.Task[Message]) -> None:
        tasks.remove(task)
        try:
            call.respond(task.result())
        except asyncio.CancelledError:
            call.fail(UnavailableError("The call was cancelled: call again."))
        except Exception as error:
            rejections.note(error, "grpc", call.method_name)
            call.fail(error)

    def hand_over(calls: list[Call]) -> None:
        loop.call_soon_threadsafe(start, calls)

    return BatchMethod(hand_over)
