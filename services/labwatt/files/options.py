"""The options that every command which reads a table shares."""

from pathlib import Path

from pydantic import Field, InstanceOf, field_validator

from labwatt.core.record import Record
from labwatt.files.source import Frame, TableLike, TableSource, as_source

_MARKS: dict[str | None, str] = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "space": " ",
    "point": ".",
}


class SheetOptions(Record, title="Reading the file"):
    """Says what a table does not make clear by itself."""

    id: str | None = Field(None, description="The column that identifies a specimen.")
    separator: str | None = Field(
        None, description="The character between cells, such as ';' or tab."
    )
    decimal: str | None = Field(None, description="The decimal mark: point or comma.")
    encoding: str | None = Field(None, description="The encoding of a text file, such as cp1251.")
    sheet: str | None = Field(None, description="The sheet to read, if several have the columns.")

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        separator = _MARKS.get(separator, separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError("give one character, such as ';', or tab")
        return separator

    @field_validator("decimal")
    @classmethod
    def _point_or_comma(cls, mark: str | None) -> str | None:
        if _MARKS.get(mark, mark) not in (".", ",", None):
            raise ValueError("give point or comma")
        return _MARKS.get(mark, mark)

    @field_validator("encoding")
    @classmethod
    def _text_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("give a text encoding, such as utf-8 or cp1252") from None
        return encoding


class FileOptions(SheetOptions, title="Reading the file"):
    """Also says how a table of specimens is laid out, and where their outcomes are."""

    long: str | None = Field(
        None, description="For a file with a row per result, its columns: ID,CODE,VALUE[,UNIT]."
    )
    outcomes: InstanceOf[Frame] | Path | None = Field(
        None, description="A second file with the outcomes, by id."
    )

    @field_validator("outcomes", mode="before")
    @classmethod
    def _path_or_frame(cls, table: TableLike | None) -> TableSource | None:
        return None if table is None else as_source(table, "the data frame of outcomes")

    @field_validator("long")
    @classmethod
    def _three_or_four_columns(cls, columns: str | None) -> str | None:
        if columns is not None and len(set(filter(str.strip, columns.split(",")))) not in (3, 4):
            raise ValueError("name three or four different columns, as ID,CODE,VALUE[,UNIT]")
        return columns
