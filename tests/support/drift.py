"""A small laboratory's specimens for the task of `bundles.py`, and their daily counts."""

from datetime import date, timedelta

import numpy as np

from labwatt.gateway.drift.files import DayCounts
from labwatt.lab.bins import BinCounter, edges_of
from labwatt.lab.schema import Schema
from labwatt.training.schema.bins import with_bins
from labwatt.training.schema.ranges import fit_ranges
from tests.support.bundles import FIELDS

MONDAY = date(2030, 1, 7)


def specimens(count, seed, wbc_times=1.0, ph_gaps=0.1, nitrite=0.3):
    """Rows of a skewed count, a pH with ties and gaps, and a category of two words."""
    random = np.random.default_rng(seed)
    wbc = np.round(wbc_times * random.lognormal(3, 0.8, count)).clip(1, 250)
    ph = np.where(random.random(count) < ph_gaps, np.nan, random.integers(10, 17, count) / 2)
    return np.column_stack([wbc, ph, random.random(count) < nitrite]).astype(np.float32)


def trained_fields(rows=500, has_bins=True):
    training = specimens(rows, seed=0)
    schema = fit_ranges(Schema(fields=FIELDS), training)
    return (with_bins(schema, training) if has_bins else schema).fields


def save_days(audit_folder, bundle, days, first=MONDAY, writer="a"):
    """Writes the files that a gateway would, given a matrix for each day."""
    fields = bundle.manifest.spec.inputs.fields
    audit_folder.mkdir(exist_ok=True)
    for offset, rows in enumerate(days):
        counter = BinCounter(list(map(edges_of, fields)))
        counter.add(rows)
        DayCounts(
            task=bundle.task,
            version=bundle.version,
            bundle_sha256=bundle.id.sha256,
            day=first + timedelta(offset),
            specimens=len(rows),
            counts_by_field={f.name: n for f, n in zip(fields, counter.counts(), strict=True)},
        ).save(audit_folder, writer)


def days_of(count, seed=1, a_day=50, **changes):
    return [specimens(a_day, [seed, day], **changes) for day in range(count)]
