"""Keeps spectra that have been parsed until they are needed, without filling memory."""

import os
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from tempfile import TemporaryFile, gettempdir
from typing import BinaryIO

import numpy as np

from labwatt.core.errors import InputError
from labwatt.spectra.spectrum import Spectrum

# This holds about two plates of 96 spots.
_MOST_BYTES_IN_MEMORY = 64 << 20


class SpectrumSpool:
    """A store that holds the first spectra in memory, and the rest in a nameless temporary file.

    A folder's replicates are known only when all of it has been parsed, and parsing a file again
    would cost more than all the rest of its answer.
    """

    def __init__(self) -> None:
        self._bytes_kept = 0

    @cached_property
    def _file(self) -> BinaryIO:
        file = TemporaryFile()  # noqa: SIM115, closed below
        weakref.finalize(self, file.close)
        return file

    def keep(self, spectrum: Spectrum) -> Callable[[], Spectrum]:
        """Stores a spectrum, and returns a function that gives it back."""
        self._bytes_kept += spectrum.masses.nbytes + spectrum.intensities.nbytes
        if self._bytes_kept <= _MOST_BYTES_IN_MEMORY:
            return lambda: spectrum
        try:
            start = self._file.seek(0, os.SEEK_END)
            size = self._file.write(np.stack([spectrum.masses, spectrum.intensities]).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"The spectra cannot be kept in {gettempdir()} ({error.strerror}): "
                "make room there, or name another folder in TMPDIR."
            ) from None
        return partial(self._read, start, size, spectrum.is_peak_list)

    def _read(self, start: int, size: int, is_peak_list: bool) -> Spectrum:
        self._file.seek(start)
        masses, intensities = np.split(np.frombuffer(self._file.read(size), np.float64), 2)
        return Spectrum(masses, intensities, is_peak_list)
