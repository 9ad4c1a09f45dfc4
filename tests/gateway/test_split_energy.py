"""A backend's joules are not also counted as the machine's other work."""

import asyncio

from labwatt.energy.accountant import Accountant
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.processes.energy import SplitEnergy
from labwatt_client import pb


def test_the_uses_add_up_to_the_machines_energy_and_never_go_down(monkeypatch):
    accountant = Accountant(EnergySettings(meter="none"), "gateway")
    seen_by_gateway, statuses = {}, []
    monkeypatch.setattr(accountant, "settled_joules", seen_by_gateway.copy)

    async def probe():
        return statuses

    async def scrapes(*moments):
        collector, found = SplitEnergy(accountant, probe), []
        for other, instance, joules in moments:
            seen_by_gateway["rapl", "other"] = other
            status = {"instance": instance, "request_joules": joules}
            statuses[:] = [pb.EnergyStatus(service="trees", source="rapl", **status)]
            family, *_ = await asyncio.to_thread(list, collector.collect())
            found.append({(s.labels["service"], s.labels["use"]): s.value for s in family.samples})
        return [(each["gateway", "other"], each["trees", "requests"]) for each in found]

    # At the second scrape the backend is ahead of the meter, and by the fourth it has restarted.
    moments = (10, "a", 4), (10, "a", 7), (15, "a", 7), (20, "b", 2)
    assert asyncio.run(scrapes(*moments)) == [(6, 4), (6, 7), (8, 7), (11, 9)]
