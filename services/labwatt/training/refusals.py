"""Says which held-out specimens a server would refuse, why, and what would change that."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import tomli_w

from labwatt.core.formats import printable
from labwatt.evaluation.refusals import RefusalGroup
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal, RefusalCode

_MOST_GROUPS_TOLD = 8
_REASONS = {
    RefusalCode.MISSING_REQUIRED: "is missing",
    RefusalCode.UNREADABLE_VALUE: "cannot be read",
    RefusalCode.UNKNOWN_UNIT: "is in an unknown unit",
    RefusalCode.UNKNOWN_FIELD: "is no field of the task",
    RefusalCode.SUSPECT_UNIT: "has no unit and may be in another",
    RefusalCode.IMPLAUSIBLE_VALUE: "is impossible",
    RefusalCode.OUT_OF_REACH: "is out of the reach of training",
    RefusalCode.TOO_MANY_MISSING: "too much is missing",
    RefusalCode.UNLIKE_TRAINING: "the specimen is unlike those in training",
    RefusalCode.UNREADABLE_SPECTRUM: "no spectrum can be read",
    RefusalCode.UNSUITABLE_SPECTRUM: "the spectra are empty, noisy or miscalibrated",
    RefusalCode.NO_DATA: "there is nothing to score",
    RefusalCode.TOO_LARGE: "the history is too long",
}


def group_refusals(refused: Iterable[tuple[Refusal, int]], classes: int) -> list[RefusalGroup]:
    """Counts refusals by cause, with the commonest first. Each comes with its specimen's class."""
    members = defaultdict(list)
    for refusal, label in refused:
        members[refusal.field, refusal.code, _key_of(refusal)].append((refusal, label))
    groups = []
    for (field, code, _), alike in members.items():
        labels = [label for _, label in alike]
        reason = _REASONS.get(code, code.replace("_", " "))
        group = RefusalGroup(
            reason=f"{quoted(field)} {reason}" if field else reason,
            counts=tuple(labels.count(label) for label in range(classes)),
            schema_line=_line_for_all([refusal for refusal, _ in alike]),
            schema_place=f"under {_toml_table(field)}" if field else "above its first table",
        )
        groups.append(group)
    return sorted(groups, key=lambda group: -sum(group.counts))


def refusal_notices(
    groups: Sequence[RefusalGroup], class_names: Sequence[str], class_sizes: Sequence[int]
) -> list[str]:
    """Returns a sentence with each class's total, and one for each of the commonest causes."""
    if not groups:
        return []
    totals = []
    for label, (name, size) in enumerate(zip(class_names, class_sizes, strict=True)):
        count = sum(group.counts[label] for group in groups)
        totals.append(f"{count:,} of {size:,} {quoted(name)} ({count / max(size, 1):.1%})")
    notices = [f"Refused among the held-out specimens: {', '.join(totals)}."]
    for group in groups[:_MOST_GROUPS_TOLD]:
        counts = []
        for count, name in zip(group.counts, class_names, strict=True):
            if count:
                counts.append(f"{count:,} {quoted(name)}")
        notice = f"  {', '.join(counts)}, because {group.reason}."
        if group.schema_line:
            notice += f" If they should be scored, a schema file needs `{group.schema_line}`"
            notice += f" {group.schema_place}."
        notices.append(notice)
    if len(groups) > _MOST_GROUPS_TOLD:
        notices.append(f"  The report has {len(groups) - _MOST_GROUPS_TOLD} more causes.")
    return notices


def _key_of(refusal: Refusal) -> str:
    """Returns the schema file's key that would admit the specimen, such as `reach_max`."""
    return refusal.schema_line.partition(" = ")[0]


def _line_for_all(refusals: Sequence[Refusal]) -> str:
    """Returns the one schema line that admits all these specimens, whose lines share a key."""
    lines = [refusal.schema_line for refusal in refusals]
    if len(set(lines)) == 1:
        return lines[0]
    widest = min if _key_of(refusals[0]).endswith("_min") else max
    return widest(lines, key=lambda line: float(line.partition(" = ")[2]))


def _toml_table(field: str) -> str:
    return printable(tomli_w.dumps({"fields": {field: {}}}).strip())
