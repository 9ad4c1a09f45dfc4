"""Metrics of what runs out while a service runs: its certificates, and the room on its disk."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily, Metric


class CertificateGauges:
    """Exports when each certificate is valid. A scrape reads the files, so it shows a renewal."""

    def __init__(self, files: Callable[[], Iterable[Path | None]]) -> None:
        self._files = files

    def collect(self) -> Iterator[Metric]:
        """Yields the start and the end of each certificate's validity."""
        name, labels = "labwatt_certificate_{}_timestamp_seconds", ["file", "subject"]
        starts = GaugeMetricFamily(name.format("start"), "When it became valid.", labels=labels)
        ends = GaugeMetricFamily(name.format("expiry"), "When it expires.", labels=labels)
        for file in sorted({file for file in self._files() if file}):
            for subject, (start, end) in _validity_by_subject(file).items():
                starts.add_metric([str(file), subject], start)
                ends.add_metric([str(file), subject], end)
        yield from (starts, ends)


def _validity_by_subject(file: Path) -> dict[str, tuple[float, float]]:
    """Returns the Unix times of each subject's longest-lasting certificate in a PEM file."""
    from cryptography import x509  # A service without TLS does not pay for this import.

    try:
        certificates = x509.load_pem_x509_certificates(file.read_bytes())
    except (OSError, ValueError):
        return {}  # Whatever uses the file logs that it cannot be read.
    validity = {}
    # While an authority is being renewed, its old certificate may still lie beside the new one.
    for certificate in sorted(certificates, key=lambda each: each.not_valid_after_utc):
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        validity[certificate.subject.rfc4514_string()] = start.timestamp(), end.timestamp()
    return validity


class DiskGauges:
    """Exports the room on the disk that holds a folder. `use` says what the folder is for."""

    def __init__(self, use: str, folder: Path) -> None:
        self._use = use
        self._folder = folder

    def collect(self) -> Iterator[Metric]:
        """Yields the disk's size and free bytes, or nothing while the folder is missing."""
        try:
            usage = shutil.disk_usage(self._folder)
        except OSError:
            return
        for name, description, value in (
            ("size", "The size of the disk.", usage.total),
            ("free", "What this service may still write to it.", usage.free),
        ):
            gauge = GaugeMetricFamily(f"labwatt_disk_{name}_bytes", description, labels=["use"])
            gauge.add_metric([self._use], value)
            yield gauge
