"""Reads the energy of a run from the servers' own counters."""

from dataclasses import dataclass

from labwatt_client import AsyncClient, pb

# The status of each server process, by its instance id.
Counters = dict[str, pb.EnergyStatus]

# One address may stand for many replicas, which answer in turn.
_CALLS_WITH_NO_NEW_PROCESS = 2
_MAX_STATUS_CALLS = 200


@dataclass(frozen=True)
class EnergySpent:
    """What the servers used between two readings of their counters."""

    # This is the servers' own work above idle. It leaves out a load generator on the same machine.
    joules: float
    # This is the idle energy of the machines that they run on, each counted once.
    idle_joules: float
    cpu_seconds: float
    sources: set[str]


async def read_counters(client: AsyncClient) -> Counters:
    """Returns the counters of every server process, asking until no new process answers."""
    counters: Counters = {}
    calls_with_no_new_process = 0
    for _ in range(_MAX_STATUS_CALLS):
        known = len(counters)
        counters |= {energy.instance: energy for energy in (await client.status()).energy}
        calls_with_no_new_process = calls_with_no_new_process + 1 if len(counters) == known else 0
        if calls_with_no_new_process == _CALLS_WITH_NO_NEW_PROCESS:
            break
    return counters


def spent_between(before: Counters, after: Counters) -> EnergySpent | None:
    """Returns what was used between two readings, or None if a process started or stopped.

    That process's part is unknown, and the others' alone would be too low.
    """
    if not before or before.keys() != after.keys():
        return None
    pairs = [(before[instance], after[instance]) for instance in before]
    idle_by_node = {then.node: now.idle_joules - then.idle_joules for then, now in pairs[::-1]}
    return EnergySpent(
        joules=sum(now.request_joules - then.request_joules for then, now in pairs),
        idle_joules=sum(idle_by_node.values()),
        cpu_seconds=sum(now.cpu_seconds - then.cpu_seconds for then, now in pairs),
        sources={status.source for pair in pairs for status in pair},
    )
