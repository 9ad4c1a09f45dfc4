"""The options with which an operator looks into the bridge's queue, and changes it."""

from pathlib import Path

from pydantic import Field

from labwatt.core.record import Record


class QueueOptions(Record, title="Operating the queue"):
    """What to do with the queue instead of running the bridge."""

    status: bool = Field(False, description="Say what is wrong, what waits, and why.")
    find: str | None = Field(
        None, description="Show the messages and answers of this accession or placer number."
    )
    full: bool = Field(False, description="With --find, print each message's segments too.")
    resend: str | None = Field(
        None, description="Send an answer again: its control id, or `all` that were rejected."
    )
    withdraw: str | None = Field(None, description="Withdraw the prediction with this control id.")
    reason: str | None = Field(
        None, description="Why you withdraw or resend, for the audit log. Name no patient."
    )
    by: str | None = Field(None, description="Your name, to record beside your login.")
    backup: Path | None = Field(None, description="Copy the queue to this new file.")
    restore: Path | None = Field(None, description="Make the queue from this backup, and hold it.")
    resume: bool = Field(False, description="End that hold, once the LIS has resent its messages.")
