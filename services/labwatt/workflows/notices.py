"""What a workflow has to tell its user besides the result."""

import sys


class Notices:
    """Keeps each notice for the result, and when verbose also prints it on standard error."""

    def __init__(self, verbose: bool = False) -> None:
        self.texts: list[str] = []
        self._verbose = verbose

    def add(self, text: str) -> None:
        """Keeps a notice. One that was already given, as when a file is read twice, is ignored."""
        if text in self.texts:
            return
        self.texts.append(text)
        if self._verbose:
            print(text, file=sys.stderr)
