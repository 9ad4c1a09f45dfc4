"""What a new version of a task would break for callers of the old one."""

from collections.abc import Iterator

from labwatt.lab.field_reader import position_among, texts_read_otherwise
from labwatt.lab.names import listed
from labwatt.lab.schema import Schema
from labwatt_client.stubs import diagnostics_pb2 as pb


def breaking_changes(old: pb.Task, new: pb.Task) -> Iterator[str]:
    """Yields a clause for each change that could make a present caller fail or be misread."""
    if old.kind != new.kind:
        yield f"the kind changes from {old.kind} to {new.kind}"
        return
    if old.classes != new.classes:
        yield f"the labels change from {'/'.join(old.classes)} to {'/'.join(new.classes)}"
    # Open Inference fails a whole call for one refusal, which ordinary specimens would now get.
    if _has_grey_zone(new) and not _has_grey_zone(old):
        yield "ordinary specimens may now be refused as indeterminate"

    before = {field.name: field for field in old.fields}
    after = {field.name: field for field in new.fields}
    for name, field in before.items():
        if name in after:
            yield from _field_changes(field, after[name])
        else:
            yield f"{name} is gone"
    for name, field in after.items():
        if field.required and name not in before:
            yield f"{name} is new and required"
    # Open Inference's `features` tensor has no names, so a moved column would be misread.
    if old.schema_hash and list(before) != list(after):
        yield "the columns of packed specimens change"


def changed_meanings(old: Schema, new: Schema) -> Iterator[str]:
    """Yields a clause for each field that would answer a text as if it were another.

    A task's description does not show this, since it lacks `synonyms`, `numbers` and `missing`.
    """
    before = {field.name: field for field in old.fields}
    for field in new.fields:
        # A change between words and numbers is already among the `breaking_changes`.
        if field.name not in before or bool(field.words) != bool(before[field.name].words):
            continue
        if texts := texts_read_otherwise(before[field.name], field):
            yield f"{field.name} reads {listed(texts, 4)} otherwise"


def _has_grey_zone(task: pb.Task) -> bool:
    return any(model.HasField("rule_out_cutoff") for model in task.models)


def _field_changes(old: pb.Field, new: pb.Field) -> Iterator[str]:
    # A word is not lost if only its spelling changes, as from `neg` to `Negative`.
    positions = {word: position_among(word, new.words) for word in old.words}
    lost_words = [word for word, position in positions.items() if position is None]
    lost_codes = [code for code in old.codes if code not in new.codes]
    # Callers send a grade just as they do a category.
    if old.kind != new.kind and not (old.words and new.words):
        yield f"{old.name} changes from a {old.kind} to a {new.kind}"
    elif lost_words:
        yield f"{old.name} loses the words {', '.join(lost_words)}"
    elif list(positions.values()) != list(range(len(old.words))):
        yield f"the words of {old.name} get other indexes in packed specimens"
    if old.unit != new.unit:
        yield f"the unit of {old.name} changes from {old.unit or 'none'} to {new.unit or 'none'}"
    if lost_codes:
        yield f"{old.name} loses the codes {', '.join(lost_codes)}"
    if new.required and not old.required:
        yield f"{old.name} becomes required"
