"""Tells a column of identifiers from a field, by its heading and by what its values look like."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from enum import IntEnum

from labwatt.lab.analytes import analyte_named
from labwatt.lab.names import fold, split_brackets, split_unit
from labwatt.lab.words import DASHES, NO_RESULT


class Identifies(IntEnum):
    """What a column identifies. The lower the number, the surer it is to be the patient."""

    PATIENT = 1
    # A number that is usually the patient's, such as a hospital number, or else a name.
    PROBABLY_PATIENT = 2
    VISIT = 3
    UNKNOWN = 4
    # A specimen, an order, a doctor, an address and so on.
    OTHER = 5


_PERSON = (
    r"(?:pati[eo]nt?(?:s|en|e)?|pa[cz]i?ente?|pacjenta?|pasien|hasta|pat|pt|subject|subj|sujet"
    r"|participant|person|individual|donor|client|member|proband|volunteer|respondent|resident"
    r"|child|infant|baby|mother|animal)"
)
_RECORD = (
    r"(?:hospital|hosp|(?:medical|med|health)?(?:record|rec)|mr|ur|chart|case|study|file|folder"
    r"|unit|clinic|national|health(?:card)?|insurance|medicare|socialsecurity|registration|reg"
    r"|dossier|historia|op|opd|unique|anon|pseudo|research)"
)
_VISIT = r"(?:visit|encounter|enc|admission|adm|hadm|episode|stay|icustay|account|fall|ip|ipd)"
_OTHER = (
    r"(?:specimen|sample|accession|lab|order|request|requisition|row|serial|tube|isolate|slide"
    r"|batch|lot|run|plate|rack|bed|room|doctor|physician|provider|operator|first|last|s|sl|sr"
    r"|site|cent(?:er|re)|facility|ward|department|device|instrument|analy[sz]er|test|user)"
)
_NUMBER = (
    r"(?:id|uid|guid|uuid|identifier|identification|identifiant|no|nr|nbr|num|number|nummer|numero"
    r"|n|code|codigo|key|ref|reference|hash|pseudonym|index)"
)
_QUALIFIER = r"(?:unique|anon\w*?|de-?identified|hashed|masked|study|hospital|local|internal|lis)"
_PATIENT_ACRONYM = (
    r"(?:mrn|ssn|nhs|nhi|chi|uhid|empi|mpi|pid|ptid|usubjid|seqn|ipp|nhc|bsn|cpr|pesel|hn|urn|hcn"
    r"|phn|nric|dni|cpf|pseudonym)"
)


def _numbered(noun: str) -> str:
    """Returns a pattern for `Patient ID`, `No. of patient` and the like, written without spaces."""
    return rf"{_QUALIFIER}?(?:{noun}{_RECORD}?{_NUMBER}+|{_NUMBER}(?:of|de|del|do|du)?{noun})\d?"


# Headings in lower case, with only their letters and digits. The first match counts.
# They are slow to compile, so that is left until one is used.
_HEADINGS = (
    (_numbered(_PERSON), Identifies.PATIENT),
    (rf"(?:{_PERSON}|{_QUALIFIER})?{_PATIENT_ACRONYM}{_NUMBER}?", Identifies.PATIENT),
    (_PERSON, Identifies.PATIENT),
    (rf"{_numbered(_RECORD)}|case|record|chart", Identifies.PROBABLY_PATIENT),
    (rf"{_PERSON}?(?:full)?(?:name|nombre|nom|initials)", Identifies.PROBABLY_PATIENT),
    (rf"{_numbered(_VISIT)}|visit|encounter|csn", Identifies.VISIT),
    (rf"{_numbered(_OTHER)}|{_OTHER}name|specimen|sample|accession|barcode", Identifies.OTHER),
    (r"lab|order|row|serial|surname|forename|unnamed0|address|email", Identifies.OTHER),
    (rf"(?:(?:tele)?phone|mobile|zip|post|postal){_NUMBER}?", Identifies.OTHER),
    (rf"{_NUMBER}+", Identifies.UNKNOWN),
)
# These leave no doubt, so a handful of patients is enough. Any other heading needs many values.
_CERTAIN_HEADING = rf"{_numbered(_PERSON)}|mrn"
# These are also the names of measurements, such as prothrombin time, neutrophils and nitric oxide.
_DOUBTFUL_HEADING = re.compile(r"pt|n|nno|no|mpi|dni|mother|baby|infant|child|\w+index")
_ID_WORDS = {"id", "uuid", "guid", "identifier", "mrn", "ssn", "accession", "barcode", "surname"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "code", "ref"}
_QUANTITY = re.compile(
    r"\b(?:of|counts?|cop(?:y|ies)|load|cells?|cfu|colon(?:y|ies)|reads|events|tit(?:er|re)|level"
    r"|conc\w*|area|height|intensity|signal|rlu|mfi|total|volume|weight|dose|cost|charges?|income"
    r"|platelets?|plt|dna|rna|per|score|age)\b"
)
_CODE = re.compile(r"([a-z]{1,8})[-/ .]?\d[\d\-/]*[a-z]?")
_WHOLE_NUMBER = re.compile(r"(\d+)(?:\.0)?")
_MEASUREMENT = re.compile(r"[<>]?-?\d*[.,]\d*[1-9]\d*")
_NO_ID = NO_RESULT | DASHES | {"unknown", "unk", "none", "anonymous", "ditto", "same", "as above"}

# How many different values a column of ids needs, under a certain heading and under any other.
_FEWEST_PATIENTS = 5
_MANY_VALUES = 20
_NEARLY_ALL = 0.9
# A category, such as a strain type, has a commonest value. No id fills this share of the rows.
_COMMONEST_ID_SHARE = 0.1
_LONG_NUMBER = 10_000
# An id that has more rows than this on average is likelier a hospital's than a patient's.
MOST_ROWS_EACH = 30


def id_key(text: str) -> str:
    """Returns an id without its case, punctuation and leading zeros, or "" for no id."""
    folded = fold(text)
    if folded in _NO_ID:
        return ""
    parts = re.findall(r"\d+|[^\W\d]+", folded.removesuffix(".0"))
    return " ".join(part.lstrip("0") or "0" for part in parts)


def named_by(heading: str) -> Identifies | None:
    """Returns what a column with this heading identifies, provided that its values are ids."""
    if _has_a_unit(heading):
        return None
    # Brackets only qualify a name, as in `Age (mother)`, unless they leave no doubt.
    name, remark = split_brackets(heading)
    is_certain = re.fullmatch(_CERTAIN_HEADING, "".join(_words(remark)))
    for text in (heading, remark if is_certain else name):
        joined = "".join(_words(text))
        for pattern, identifies in _HEADINGS:
            if re.fullmatch(pattern, joined):
                return identifies
    words = _words(heading)
    if words and (words[-1] in _ID_WORDS or words[0] == "id"):
        of_a_person = any(re.fullmatch(f"{_PERSON}|mrn|ssn", word) for word in words)
        return Identifies.PROBABLY_PATIENT if of_a_person else Identifies.UNKNOWN
    return None


def identified_by(heading: str, counts: Mapping[str, int]) -> Identifies | None:
    """Returns what a column identifies, or None for a field. `counts` has each text's rows."""
    ids = _ids_among(counts)
    if not ids:
        return None
    name = "".join(_words(split_brackets(heading)[0]))
    if _DOUBTFUL_HEADING.fullmatch(name) and not _could_number_patients(ids):
        return None
    is_certain = re.fullmatch(_CERTAIN_HEADING, "".join(_words(heading))) and not _has_a_unit(
        heading
    )
    if is_certain and len(ids) >= _FEWEST_PATIENTS:
        return Identifies.PATIENT
    named = named_by(heading)
    enough = _FEWEST_PATIENTS * 2 if named == Identifies.PATIENT else _MANY_VALUES
    if named and len(ids) > min(enough, sum(ids.values()) / 2):
        return named
    return Identifies.UNKNOWN if _look_like_ids(heading, ids) else None


def could_be_repeated_ids(heading: str, counts: Mapping[str, int]) -> bool:
    """Returns whether a column has many values that could be ids, each on a few rows."""
    if len(counts) <= _MANY_VALUES or measures_something(heading):
        return False
    ids = _ids_among(counts)
    return _MANY_VALUES < len(ids) < sum(ids.values()) <= MOST_ROWS_EACH * len(ids)


def could_be_measurements(counts: Mapping[str, int]) -> bool:
    """Returns whether a column's values are numbers that cluster, as ids seldom do."""
    numbers = _whole_numbers(_ids_among(counts))
    return bool(numbers) and not _evenly_spread(numbers)


def filled_down(keys: Sequence[str], own_keys: Sequence[str]) -> list[str]:
    """Fills the blanks among ids that never repeat, unless half or more are blank.

    Either each row is another patient, or an id is written only on its patient's first row. To
    give a blank the id above it is safe in both cases. Where none is near, it gets its own key.
    """
    written = [key for key in keys if key]
    if len(set(written)) < len(written) or len(written) <= len(keys) / 2:
        return list(keys)
    filled, above, rows_below = [], "", 0
    for key, own_key in zip(keys, own_keys, strict=True):
        above, rows_below = (key, 0) if key else (above, rows_below + 1)
        filled.append(above if above and rows_below < MOST_ROWS_EACH else own_key)
    return filled


def measures_something(heading: str) -> bool:
    """Returns whether the heading names a unit, an analyte or a quantity."""
    is_quantity = _QUANTITY.search(" ".join(_words(heading)))
    return bool(_has_a_unit(heading) or analyte_named(heading) or is_quantity)


def _has_a_unit(heading: str) -> bool:
    return "%" in heading or bool(split_unit(heading)[1])


def _ids_among(counts: Mapping[str, int]) -> dict[str, int]:
    """Returns the texts that are not blank, or none if they are mostly decimals or all the same."""
    ids = {fold(text): count for text, count in counts.items() if fold(text) not in _NO_ID}
    measurements = sum(1 for text in ids if _MEASUREMENT.fullmatch(text))
    return {} if len(ids) < 2 or measurements > len(ids) / 2 else ids


def _words(heading: str) -> list[str]:
    """Returns plain lower-case words: `PatientNo` and `Patient #` both give patient, no."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).replace("#", " no ")
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", fold(spaced)))
    return re.findall(r"[^\W_]+", plain)


def _whole_numbers(ids: Mapping[str, int]) -> list[int]:
    """Returns the different values in order, or none unless nearly all are whole numbers."""
    matches = (_WHOLE_NUMBER.fullmatch(text[:30]) for text in ids)
    numbers = [int(match[1]) for match in matches if match]
    return sorted(numbers) if len(numbers) >= _NEARLY_ALL * len(ids) else []


def _could_number_patients(ids: Mapping[str, int]) -> bool:
    """Returns whether the values are codes, or numbers that no measurement would give."""
    if numbers := _whole_numbers(ids):
        median = numbers[len(numbers) // 2]
        is_a_series = numbers[:3] in ([0, 1, 2], [1, 2, 3]) or median > 200
        return median >= _LONG_NUMBER or (is_a_series and _evenly_spread(numbers))
    return sum(text[0].isalpha() for text in ids) > _NEARLY_ALL * len(ids)


def _look_like_ids(heading: str, ids: Mapping[str, int]) -> bool:
    if len(ids) <= _MANY_VALUES or max(ids.values()) > _COMMONEST_ID_SHARE * sum(ids.values()):
        return False
    prefixes = [match[1] for match in map(_CODE.fullmatch, ids) if match]
    if len(prefixes) >= _NEARLY_ALL * len(ids):
        # Diagnosis codes, unlike ids, begin with many different letters.
        return len(set(prefixes)) <= 3
    if all(re.fullmatch(r"[0-9a-f-]{12,}", text) for text in ids) and not _whole_numbers(ids):
        return True
    numbers = _whole_numbers(ids)
    if not numbers or measures_something(heading):
        return False
    if len(set(map(len, ids))) == 1 and any(re.match(r"0\d\d", text) for text in ids):
        return True
    # `RET#` and `Leukocyte number` are counts of cells.
    words = _words(heading)
    other_words = [word for word in words if word not in _NUMBER_WORDS]
    if re.search(r"\w#$", heading) or analyte_named(" ".join(other_words)):
        return False
    least_median = _LONG_NUMBER if other_words == words else _LONG_NUMBER / 10
    rounded = sum(number % 10 == 0 for number in numbers) > len(numbers) / 2
    return numbers[len(numbers) // 2] >= least_median and not rounded and _evenly_spread(numbers)


def _evenly_spread(numbers: list[int]) -> bool:
    """Returns whether sorted numbers spread as ids do, by Kolmogorov's test at the 1% level."""
    lowest, span = numbers[0], max(numbers[-1] - numbers[0], 1)
    distance = max(
        abs((number - lowest) / span - rank / (len(numbers) - 1))
        for rank, number in enumerate(numbers)
    )
    return distance < 1.63 / math.sqrt(len(numbers))
