"""The words of callers' notes, which the bridge writes and the audit log's readers act on."""

from enum import StrEnum

# This is the cause of a note on an answer that was made only to be reviewed.
SILENT_TRIAL = "silent trial"
MAX_NOTE_CHARACTERS = 256


class NoteKind(StrEnum):
    """What a caller did about a specimen. diagnostics.proto describes each, by the same name."""

    REFUSED = "refused"
    WITHDRAWN = "withdrawn"
    NOT_GIVEN = "not given"
    GIVEN = "given"
    RESENT = "resent"
