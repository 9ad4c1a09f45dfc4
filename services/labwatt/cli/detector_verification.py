"""Prints what `labwatt verify` found about a detector."""

from labwatt.cli.tables import change_cells, print_table
from labwatt.reports.detector_verification import DetectorVerification


def print_detector_verification(verification: DetectorVerification) -> None:
    """Prints each model's figures, and how they changed from the version it was compared with."""
    rows = []
    for each in verification.models:
        figures = each.figures
        row = [each.name, str(figures["average_precision"])]
        row.append(f"{each.bundle_figures['average_precision'].value:.3f}")
        row += [str(figures["sensitivity"]), str(figures["false_positives_per_field"])]
        rows.append([*row, f"{len(each.refusal_by_field):,}", "meets" if each.passed else "FAILS"])
    print(f"{verification.field_count:,} fields, with {verification.object_count:,} objects.")
    headings = ["avg. precision (95%)", "in bundle", "sensitivity", "false per field", "refused"]
    print_table(["model", *headings, ""], rows)
    for sentence in verification.missed_class_warnings:
        print(sentence)
    if verification.against is None:
        return
    old, new = verification.against.version, verification.task.version
    for each in verification.models:
        print(f"{each.name} against {each.compared_with} of version {old}:")
        rows = [change_cells(name, each.changes[name], each.verdict(name)) for name in each.changes]
        print_table(["", f"version {old}", f"version {new}", "change (95%)", "p", ""], rows)
