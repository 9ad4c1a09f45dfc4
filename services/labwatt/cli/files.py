"""What several commands do with a user's files."""

import hashlib
from pathlib import Path

from labwatt.errors import InputError


def check_page(page: Path | None) -> None:
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--page writes HTML, so it will not replace {page}: name an .html file.")


def sha256_of(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
