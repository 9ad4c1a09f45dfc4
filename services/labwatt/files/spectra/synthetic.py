"""Saves made-up spectra as a Bruker instrument would, for the demo and for tests."""

from pathlib import Path

from labwatt.files.spectra.acquisition import Origin
from labwatt.spectra.spectrum import Spectrum
from labwatt.spectra.synthetic import DELAY_NS, OFFSET_NS, SLOPE_NS, STEP_NS


def write_flex(run: Path, origin: Origin, spectrum: Spectrum, replicate: int = 1) -> Path:
    """Writes a spectrum from `Organism.measure` into a run's folder, and returns its own folder."""
    parameters = {
        "AQ_DATE": f"<{origin.day}T09:00:00.000+00:00>" if origin.day else "<>",
        "BYTORDA": 0,
        "CMT1": "<Synthetic: no instrument measured this>",
        "DELAY": DELAY_NS,
        "DW": STEP_NS,
        "ML1": 1e12 / SLOPE_NS**2,
        "ML2": OFFSET_NS,
        "ML3": 0,
        "SPOTNO": f"<{origin.spot}>",
        "TD": len(spectrum.masses),
        "TgIDS": f"<{origin.plate}>",
    }
    lines = [f"##${name}= {value}" for name, value in parameters.items()]
    folder = run / origin.sample_id / f"0_{origin.spot}" / str(replicate) / "1SLin"
    folder.mkdir(parents=True)
    text = "\n".join(["##TITLE= XMASS Parameter file", *lines, "##END=\n"])
    (folder / "acqu").write_text(text, encoding="latin-1")
    (folder / "fid").write_bytes(spectrum.intensities.astype("<i4").tobytes())
    return folder
