"""Advice on a served version that works, but could be better."""

from labwatt.bundle.bundle import Bundle


def advice_for(bundle: Bundle) -> list[str]:
    """Returns the sentences that `status` shows about a live version."""
    if bundle.manifest.format_version > 1:
        return []
    return [
        f"Version {bundle.version} of {bundle.task} was trained by an earlier release. Training it "
        f"again would add {'; '.join(bundle.manifest.spec.missing_checks())}."
    ]
