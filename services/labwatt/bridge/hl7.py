"""Reads and writes HL7 v2 text.

A message is rewritten to the standard delimiters as it is parsed, so any of its fields can be
echoed into a reply as it stands.
"""

import codecs
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum

ENCODING_CHARACTERS = "^~\\&"
ERASED = '""'

_STANDARD = dict(zip("FSRET", "|" + ENCODING_CHARACTERS, strict=True))
_ESCAPES = str.maketrans(
    {chr(code): f"\\X{code:02X}\\" for code in range(32)}
    | {character: f"\\{letter}\\" for letter, character in _STANDARD.items()}
)
_MEANINGS = _STANDARD | {".br": "\n", "H": "", "N": ""}
_ESCAPE_SEQUENCE = re.compile(r"\\([FSRETHN]|\.br|X(?:[0-9A-Fa-f]{2})+)\\")
_HEADER = re.compile(r"MSH([^\w\s])((?:(?!\1)[^\w\s]){3,5})\1")
_SEGMENT = re.compile(r"[A-Z][A-Z0-9]{2}(\||\s*$)")
# If these were echoed unescaped, they would start or end the reply's MLLP frame.
_FRAMING = re.compile("[\x0b\x1c]")
_BATCH_SEGMENTS = (b"FHS", b"BHS", b"BTS", b"FTS")
_LONGEST_BATCH_HEADERS = 4096
_TIME = re.compile(r"(\d{8}(?:\d\d){0,3})(?:\.\d+)?([-+]\d{4})?", re.ASCII)
_CODECS = dict.fromkeys(("", "ASCII", "UNICODE", "UNICODE UTF-8", "UTF-8"), "utf-8") | {
    f"8859/{part}": f"iso8859-{part}" for part in (*range(1, 10), 15)
}


class ErrorCode(Enum):
    """HL7 table 0357. Codes below 200 are errors (AE), and the rest are rejections (AR)."""

    SEGMENT_SEQUENCE_ERROR = 100
    REQUIRED_FIELD_MISSING = 101
    DATA_TYPE_ERROR = 102
    UNSUPPORTED_MESSAGE_TYPE = 200
    UNSUPPORTED_PROCESSING_ID = 202
    UNSUPPORTED_VERSION_ID = 203
    UNKNOWN_KEY_IDENTIFIER = 204
    APPLICATION_INTERNAL_ERROR = 207


class MessageError(Exception):
    """A message is not accepted. The sentence goes in the ACK and the log, so names no patient."""

    def __init__(self, code: ErrorCode, sentence: str) -> None:
        super().__init__(sentence)
        self.code = code


@dataclass(frozen=True)
class Segment:
    """One segment's escaped fields, numbered as in the standard. MSH-1 is the separator itself."""

    # A message's stored digest includes this class's `repr`, so these names must not change.
    fields: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.fields[0]

    def raw(self, field: int) -> str:
        """Returns a whole field, still escaped. A field past the segment's end is empty."""
        return self.fields[field] if field < len(self.fields) else ""

    def repeats(self, field: int) -> list[str]:
        """Returns a field's repetitions, still escaped. An empty field has one, which is empty."""
        return self.raw(field).split("~")

    def text(self, field: int, position: int = 1) -> str:
        """Returns one component of a field's first repetition, unescaped."""
        raw = self.raw(field)
        return raw and component(raw.partition("~")[0], position)

    def with_fields(self, fields: dict[int, str]) -> "Segment":
        """Returns the segment with these escaped fields in place of its own."""
        numbers = range(max([len(self.fields) - 1, *fields]) + 1)
        return Segment(tuple(fields.get(number, self.raw(number)) for number in numbers))


@dataclass(frozen=True)
class Message:
    """A parsed message, and the character encoding in which to reply to it."""

    segments: tuple[Segment, ...]
    encoding: str

    @property
    def header(self) -> Segment:
        """The MSH segment."""
        return self.segments[0]

    def first(self, name: str) -> Segment:
        """Returns the first segment of this name, or an empty one."""
        return next((each for each in self.segments if each.name == name), Segment((name,)))


def sender_of(header: Segment) -> str:
    """Returns `MSH-3|MSH-4`, which is how the configuration's `senders` names a system."""
    return f"{header.raw(3)}|{header.raw(4)}"


def unless_erased(text: str) -> str:
    """Returns the text, or an empty string if it is HL7's null value, two double quotes."""
    return "" if text == ERASED else text


def escape(text: str) -> str:
    """Returns text with its delimiters and control characters as HL7 escape sequences."""
    return text.translate(_ESCAPES)


def unescape(raw: str) -> str:
    """Returns text with its escape sequences decoded. An unknown sequence is left as it is."""
    return _ESCAPE_SEQUENCE.sub(_meaning, raw) if "\\" in raw else raw


def _meaning(sequence: re.Match[str]) -> str:
    if sequence[1].startswith("X"):
        return bytes.fromhex(sequence[1][1:]).decode(errors="replace")
    return _MEANINGS[sequence[1]]


def component(raw: str, position: int) -> str:
    """Returns a component of an escaped value, unescaped. Positions start from 1."""
    parts = raw.split("^")
    return unescape(parts[position - 1]).strip() if position <= len(parts) else ""


def write_segment(name: str, fields: dict[int, str]) -> str:
    """Returns a segment's line, from its escaped fields by number."""
    numbers = range(2 if name in ("MSH", "FHS", "BHS") else 1, max(fields) + 1)
    return "|".join([name, *(fields.get(number, "") for number in numbers)]).rstrip("|")


def read_time(text: str) -> datetime | None:
    """Parses an HL7 time that gives at least the day, or returns None. With no zone it is UTC."""
    match = _TIME.fullmatch(text)
    if not match:
        return None
    try:
        return datetime.strptime(match[1].ljust(14, "0") + (match[2] or "Z"), "%Y%m%d%H%M%S%z")
    except ValueError:
        return None


def has_zone(text: str) -> bool:
    """Returns whether an HL7 time gives its offset from UTC."""
    match = _TIME.fullmatch(text)
    return bool(match and match[2])


def write_time(seconds: float) -> str:
    """Formats a Unix time for HL7, in the local zone and with its offset."""
    return datetime.fromtimestamp(seconds, UTC).astimezone().strftime("%Y%m%d%H%M%S%z")


def split_messages(data: bytes) -> list[bytes]:
    """Returns the messages of a file, without batch headers or MLLP framing."""
    messages: list[list[bytes]] = []
    for line in _lines(data):
        if line.startswith(b"MSH") or not messages:
            messages.append([])
        messages[-1].append(line)
    return [b"\r".join(lines) + b"\r" for lines in messages]


def batch_headers(data: bytes) -> list[Segment]:
    """Returns the FHS and BHS with which a frame starts, as Latin-1 and numbered as MSH is."""
    headers = []
    beginning = data[:_LONGEST_BATCH_HEADERS].removeprefix(codecs.BOM_UTF8)
    for line in [line for line in beginning.splitlines() if line.strip()][:2]:
        if not line.startswith((b"FHS", b"BHS")):
            break
        try:
            fields = parse_header(b"MSH" + line[3:] + line[3:4]).header.fields[1:]
        except MessageError:
            fields = ()  # Nothing in a batch's header is needed to read its messages.
        headers.append(Segment((line[:3].decode(), *fields)))
    return headers


def parse_header(data: bytes) -> Message:
    """Parses only MSH, as Latin-1, which is enough to acknowledge a message that cannot be read."""
    return _parse([line.decode("latin-1") for line in _lines(data)[:1]], "latin-1")


def parse(data: bytes, encoding: str | None = None) -> Message:
    """Parses one message, or raises `MessageError`. An `encoding` overrides MSH-18."""
    encoding = encoding or _CODECS.get(parse_header(data).header.text(18).upper())
    fix = "correct MSH-18, or set `encoding` in the bridge's configuration."
    if encoding is None:
        raise MessageError(ErrorCode.DATA_TYPE_ERROR, f"The character set is not supported: {fix}")
    try:
        message = _parse([line.decode(encoding) for line in _lines(data)], encoding)
    except UnicodeDecodeError:
        raise MessageError(
            ErrorCode.DATA_TYPE_ERROR, f"The text is not {encoding}: {fix}"
        ) from None
    return message if codecs.lookup(encoding).name == "utf-8" else _with_hex_decoded(message)


def _with_hex_decoded(message: Message) -> Message:
    """Returns the message with its hex escapes beyond ASCII as characters of its own encoding.

    `unescape` knows no encoding, and would read those bytes as UTF-8.
    """

    def decoded(sequence: re.Match[str]) -> str:
        data = bytes.fromhex(sequence[1][1:]) if sequence[1].startswith("X") else b""
        return sequence[0] if data.isascii() else escape(data.decode(message.encoding, "replace"))

    segments = []
    for segment in message.segments:
        fields = (_ESCAPE_SEQUENCE.sub(decoded, field) for field in segment.fields)
        segments.append(Segment(tuple(fields)))
    return Message(tuple(segments), message.encoding)


def _lines(data: bytes) -> list[bytes]:
    lines = []
    for line in data.splitlines():
        # A byte order mark may come on either side of the MLLP framing.
        line = line.removeprefix(codecs.BOM_UTF8).strip(b"\x0b\x1a\x1c \t")
        line = line.removeprefix(codecs.BOM_UTF8)
        if line and not line.startswith(_BATCH_SEGMENTS):
            lines.append(line)
    return lines


def _parse(lines: list[str], encoding: str) -> Message:
    start = _HEADER.match(lines[0]) if lines else None
    if not start or len(set(start[2])) != len(start[2]):
        sentence = "This is not HL7 v2: a message starts with MSH and its delimiters."
        raise MessageError(ErrorCode.SEGMENT_SEQUENCE_ERROR, sentence)
    standard = _standardised([lines[0][start.end() :], *lines[1:]], start[1], start[2])
    header, *body = (_FRAMING.sub(lambda found: escape(found[0]), line) for line in standard)
    for number, line in enumerate(body, start=2):
        if not _SEGMENT.match(line):
            sentence = f"Line {number} is not a segment: escape any line break inside a field."
            raise MessageError(ErrorCode.SEGMENT_SEQUENCE_ERROR, sentence)
        if line.startswith("MSH"):
            sentence = f"Line {number} starts a second message: send it alone, or in a batch."
            raise MessageError(ErrorCode.SEGMENT_SEQUENCE_ERROR, sentence)
    first = Segment(("MSH", "|", ENCODING_CHARACTERS, *header.split("|")))
    return Message((first, *(Segment(tuple(line.split("|"))) for line in body)), encoding)


def _standardised(lines: list[str], separator: str, characters: str) -> list[str]:
    """Rewrites lines from a sender's own delimiters to the standard ones."""
    if separator == "|" and characters.startswith(ENCODING_CHARACTERS):
        return lines
    # Of three encoding characters, the one left out is the escape character unless that is `\`.
    letters = "FSRT" if len(characters) == 3 and characters[2] != "\\" else "FSRET"
    theirs = dict(zip(letters, separator + characters, strict=False))
    table = {ord(character): escape(character) for character in _STANDARD.values()}
    table |= {ord(theirs[letter]): _STANDARD[letter] for letter in theirs}
    mark = re.escape(theirs["E"]) if "E" in theirs else "(?!)"
    tokens = re.compile(rf"{mark}([\w.]+){mark}|.")

    def rewritten(token: re.Match[str]) -> str:
        return escape(theirs[token[1]]) if token[1] in theirs else token[0].translate(table)

    return [tokens.sub(rewritten, line) for line in lines]
