"""Lets a file be recognised as a version's training data, without storing any of that data.

Each training specimen sets one bit of a small table, chosen by a hash of its values: a Bloom
filter with one hash function. Neither ids nor outcomes go in. The table is kept so full that
about one in twenty of all possible specimens finds its bit set. So nothing can be read back and
one match proves nothing, but a file with far more matches than that holds training specimens.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveInt

from labwatt.core.record import Record

# What a bundle without a fingerprint lacks, in the words of `status`.
RECOGNITION_CHECK = "a surer way for `verify` to recognise its training data"
_LEAST_BITS_PER_SPECIMEN = 12
# A larger training set is sampled, because every description of the task carries the table.
_MOST_SPECIMENS = 20_000
# Values are compared to between three and four digits, which saving a file again does not change.
_IGNORED_MANTISSA_BITS = 12


class Fingerprint(Record):
    """What a version remembers of the specimens that it was trained on."""

    # The table, in base 64. It is empty if specimens are so alike that a match would mean nothing.
    bits: str
    # A specimen is in the table only if its hash is a multiple of this.
    one_in: PositiveInt
    # How likely a new specimen is to match, as far as training alone can show.
    chance: float = Field(ge=0, le=1)
    # The digest of all the file's specimens together, in any order.
    file_digest: str

    @classmethod
    def of(cls, trained_on: Sequence[int], patients: Iterable[int], file: Iterable[int]) -> Self:
        """Builds a fingerprint from specimens' hashes.

        `trained_on` has those of the training specimens, `patients` a number for each one's
        patient, and `file` the hashes of the whole file.
        """
        one_in = len(trained_on) // _MOST_SPECIMENS + 1
        sample = {each // one_in for each in trained_on if each % one_in == 0}
        # With sizes that are powers of two, several versions' tables say no more than the largest.
        size = 1 << (_LEAST_BITS_PER_SPECIMEN * max(len(sample), 1)).bit_length()
        table = np.zeros(size, bool)
        table[[each % size for each in sample]] = True

        # A new patient may have a training patient's values, about as often as those have one
        # another's. That is doubled, because another site's patients may be more alike.
        owners = Counter(each for each, _ in set(zip(trained_on, patients, strict=True)))
        alike = sum(count for count in owners.values() if count > 1) / owners.total()
        chance = min(1.0, float(table.mean()) + 2 * alike)
        bits = base64.b64encode(np.packbits(table).tobytes()).decode() if chance < 1 else ""
        return cls(bits=bits, one_in=one_in, chance=chance, file_digest=digest_of(file))

    @property
    def specimens(self) -> int:
        """About how many different specimens were trained on."""
        return int.from_bytes(base64.b64decode(self.bits)).bit_count() * self.one_in

    def matches(self, hashes: Iterable[int]) -> NDArray[np.bool_]:
        """Says, for each different specimen that the table samples, whether its bit is set."""
        table = np.unpackbits(np.frombuffer(base64.b64decode(self.bits), np.uint8)).astype(bool)
        if not len(table):
            return table
        sample = {each // self.one_in for each in hashes if each % self.one_in == 0}
        return table[[each % len(table) for each in sample]]


def hash_of(values: ArrayLike) -> int:
    """Returns the hash of one specimen's values, in which NaN is a missing one."""
    # Adding zero turns -0 into 0, and NaN has many bit patterns where infinity has one.
    numbers = np.nan_to_num(np.asarray(values, np.float32) + np.float32(0), nan=np.inf)
    half = 1 << (_IGNORED_MANTISSA_BITS - 1)
    rounded = (numbers.view(np.uint32) + half) >> _IGNORED_MANTISSA_BITS
    return int.from_bytes(hashlib.sha256(rounded.astype("<u4").tobytes()).digest()[:8])


def digest_of(hashes: Iterable[int]) -> str:
    """Returns one digest for a file's specimens, whatever their order."""
    return hashlib.sha256(repr(sorted(hashes)).encode()).hexdigest()[:16]
