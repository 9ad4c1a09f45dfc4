"""How training tells a person what it is doing."""

from typing import Protocol


class Progress(Protocol):
    def step(self, text: str, done: int = 0, total: int | None = None) -> None:
        """What is happening now. It replaces the last step."""

    def notice(self, text: str) -> None:
        """Something to know. It stays on the screen."""


class Silent:
    def step(self, text: str, done: int = 0, total: int | None = None) -> None:
        pass

    def notice(self, text: str) -> None:
        pass
