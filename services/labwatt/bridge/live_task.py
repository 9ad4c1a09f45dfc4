"""A task's live version, with the site's configuration checked against it."""

from pydantic import ValidationError

from labwatt.bridge.config import TaskMapping
from labwatt.bundle.table import TableSpec
from labwatt.core.errors import InputError
from labwatt.lab.mapping.mapper import Mapper
from labwatt.lab.names import listed
from labwatt_client import pb

_ABNORMAL = "A"


class LiveTask:
    """What the bridge needs of a task to fill its fields and to flag its answers."""

    def __init__(self, description: pb.Task, mapping: TaskMapping) -> None:
        """Raises `InputError` if the bridge cannot feed the task as it is configured."""
        name, classes = description.name, description.classes
        if description.kind != "table":
            raise InputError(f"{name} does not take a table, so HL7 cannot feed it.")
        try:
            schema = TableSpec.model_validate_json(description.spec_json).inputs
        except ValidationError:
            raise InputError(
                f"{name}'s schema is of a newer labwatt: upgrade the bridge."
            ) from None
        if strays := set(mapping.flags or ()) - set(classes):
            raise InputError(
                f"{name} never answers {listed(sorted(strays))}: "
                f"give `flags` for {listed(classes)}."
            )
        self.description = description
        # An LIS may send the bridge's own answers back with the laboratory's results.
        ignored = (*mapping.ignore, *mapping.codes_for(name).model_dump().values())
        self.mapper = Mapper(name, mapping.model_copy(update={"ignore": ignored}), schema)
        # This is OBX-8 for each label. Of two classes, the second is the positive one.
        usual_flags = {classes[1]: _ABNORMAL} if len(classes) == 2 else {}
        self.flags = usual_flags if mapping.flags is None else mapping.flags
