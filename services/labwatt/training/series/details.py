"""Finds the sex, the age and the `--by` columns of stays, among their readings or beside them."""

from collections.abc import Sequence

from labwatt.files.details import Details, grouping_headings
from labwatt.files.stays.reader import Stay
from labwatt.training.series.patients import Patients


def details_of_stays(
    stays: Sequence[Stay], patients: Patients, by: Sequence[str], source: object
) -> Details:
    """Returns the details of each stay. A field that was charted gives its first reading.

    `source` names the stays in a message.
    """
    fields = list(dict.fromkeys(name for stay in stays for name, _, _ in stay.values))
    groups = {}
    for heading in grouping_headings([*fields, *patients.texts_by_heading], by, source):
        if heading in fields:
            groups[heading] = [_first_reading(stay, heading) for stay in stays]
        else:
            by_stay = patients.texts_by_heading[heading]
            groups[heading] = [by_stay.get(stay.id, "") for stay in stays]
    return Details(groups).checked()


def _first_reading(stay: Stay, field: str) -> str:
    readings = []
    for hours, (name, value, unit) in zip(stay.hours, stay.values, strict=True):
        if name == field and value is not None:
            readings.append((hours, value if isinstance(value, str) else f"{value:.15g} {unit}"))
    return min(readings, default=(0, ""))[1].strip()
