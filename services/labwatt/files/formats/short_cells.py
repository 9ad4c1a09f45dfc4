"""Reads wide tables whose cells are nearly all one character, such as genotypes or present genes.

Arrow's parser takes as long over such a cell as over any other. Here a character is its own code,
so these tables are read in a third of the time.
"""

import numpy as np

from labwatt.files.grid import TextColumn

# Longer cells, such as ids, are cut out one by one, so only one column in this many may have them.
_COLUMNS_PER_LONG_ONE = 16
_LINE_FEED = ord("\n")


def short_columns(chunk: str, separator: str, width: int) -> list[TextColumn] | None:
    """Returns the columns of some whole lines, or None unless they are plainly such a table."""
    most_long_columns = width // _COLUMNS_PER_LONG_ONE
    first_row = chunk[: chunk.find("\n")].split(separator, width)
    if not most_long_columns or sum(len(cell) > 1 for cell in first_row) > most_long_columns:
        return None
    if "\r" in chunk:
        chunk = chunk.replace("\r\n", "\n")
    if '"' in chunk or "\r" in chunk or not chunk.isascii():
        return None

    # With a line feed in front, every cell lies between two marks.
    text = "\n" + chunk
    content = np.frombuffer(text.encode(), np.uint8)
    is_line_feed = content == _LINE_FEED
    marks = np.flatnonzero(is_line_feed | (content == ord(separator)))
    rows = np.count_nonzero(is_line_feed) - 1
    if len(marks) != rows * width + 1 or not is_line_feed[marks[::width]].all():
        return None
    before, after = marks[:-1].reshape(rows, width), marks[1:].reshape(rows, width)
    # An empty cell's first character is the mark that ends it.
    characters = content[1:].take(before)
    is_long = (after - before).max(axis=0) > 2
    if is_long.sum() > most_long_columns:
        return None

    texts = ["" if chr(code) == separator else chr(code).strip() for code in range(128)]
    lowest, highest = characters.min(axis=0), characters.max(axis=0)
    codes = (characters - lowest).T.copy()
    columns = []
    for column, (low, high) in enumerate(zip(lowest.tolist(), highest.tolist(), strict=True)):
        if is_long[column]:
            spans = zip(before[:, column].tolist(), after[:, column].tolist(), strict=True)
            columns.append(TextColumn.of([text[start + 1 : end].strip() for start, end in spans]))
        else:
            columns.append(TextColumn(texts[low : high + 1], codes[column]))
    return columns
