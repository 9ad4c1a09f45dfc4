"""The options that say how models are run, and where a gateway's backends are."""

from pathlib import Path

from pydantic import Field

from labwatt.core.record import Record


class QueueSettings(Record, title="Work"):
    """How much slow work may run at once, and how much may wait."""

    threads: int = Field(
        2, ge=1, description="How many threads each backend has for work of over a millisecond."
    )
    queue_length: int = Field(
        64, ge=0, description="How many jobs may wait for those threads before calls are shed."
    )


class WorkSettings(QueueSettings, title="Work"):
    """How a process that runs models does so."""

    device: str | None = Field(
        None, description="A detector's OpenVINO device. By default a working NPU, else the CPU."
    )

    def check_device(self) -> None:
        """Raises if the named device is absent, so that a server fails before its first image."""
        if self.device:
            from labwatt.backends.vision.devices import devices_to_try

            devices_to_try(self.device)


class RemoteSettings(Record, title="Backends"):
    """Where a gateway finds its backends, and the TLS files with which it calls them."""

    trees: str | None = Field(
        None, description="The address of the backend for trees, such as dns:///trees:50051."
    )
    neural: str | None = Field(None, description="The address of the backend for networks.")
    vision: str | None = Field(None, description="The address of the backend for detectors.")
    backend_ca: Path | None = Field(None, description="Use TLS, trusting this certificate (PEM).")
    backend_cert: Path | None = Field(None, description="The certificate to show to backends.")
    backend_key: Path | None = Field(None, description="That certificate's private key.")

    @property
    def addresses(self) -> dict[str, str]:
        """The address of each backend that was named."""
        return self.model_dump(include={"trees", "neural", "vision"}, exclude_none=True)

    @property
    def tls_files(self) -> tuple[Path | None, Path | None, Path | None]:
        """The authority, certificate and key, in the order that `Tls` takes them."""
        return self.backend_ca, self.backend_cert, self.backend_key
