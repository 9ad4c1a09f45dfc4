"""A file of specimens, or a folder of images, as the requests that a load test replays."""

from itertools import islice
from pathlib import Path

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt.workflows.inputs.registry import inputs_for
from labwatt.workflows.notices import Notices
from labwatt_client import pb

# The requests are built before the run, so that it spends nothing on reading, and so they must
# fit in memory.
_MAX_INPUTS = 10_000
# This marks a call as a load test, for a gateway of any release.
LOAD_TEST_ID = "loadtest"


def replayed(
    path: Path, task: pb.Task, options: FileOptions, batch: int, packed: bool
) -> list[TaskRequest]:
    """Returns requests with no constraints. Of a large input, only the beginning is used."""
    inputs = inputs_for(task, path, options, Notices(verbose=True))
    requests, total_bytes = [], 0
    for request in islice(inputs.load_requests(batch, packed), max(1, _MAX_INPUTS // batch)):
        request.request_id = LOAD_TEST_ID
        requests.append(request)
        total_bytes += request.ByteSize()
        if total_bytes >= inputs.max_load_bytes:
            break
    if not requests:
        raise InputError(f"{path} holds no {inputs.noun} to send to {task.name}: check the path.")
    return requests
