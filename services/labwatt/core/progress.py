"""How training tells a person what it is doing."""

from typing import Protocol


class Progress(Protocol):
    """Receives the steps and notices of a training run, to show them or to keep them."""

    def step(self, text: str, done: int = 0, total: int | None = None) -> None:
        """Says what is happening now, in place of the last step."""

    def notice(self, text: str) -> None:
        """Tells the user something that they should know. It stays on the screen."""
