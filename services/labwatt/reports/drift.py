"""Says which fields drifted, in sentences, as plain values and as a part of the review's page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from labwatt.core import formats
from labwatt.evaluation.drift.episodes import DriftEpisode
from labwatt.evaluation.drift.rule import FEWEST_SPECIMENS, WINDOW_DAYS, DailyShares
from labwatt.evaluation.drift.shares import Change, WatchedShare
from labwatt.lab.bins import edges_of, just_below
from labwatt.lab.names import listed
from labwatt.lab.schema import Field
from labwatt.reports import plots
from labwatt.reports.page import render

_MOST_LINES = 10
_MOST_PLOTS = 6
_MOST_TITLE_CHARACTERS = 48
_CHANGE_WORDS = {
    Change.HIGHER: "higher",
    Change.LOWER: "lower",
    Change.MIX: "mixed differently",
    Change.MORE_GAPS: "missing more often",
    Change.FEWER_GAPS: "missing less often",
}


@dataclass(frozen=True, repr=False)
class VersionDrift:
    """How the values that one version scored compare with those that it was trained on."""

    version: str
    fields: Sequence[Field]
    specimens_by_day: dict[date, int]
    daily: DailyShares
    episodes: list[DriftEpisode]

    @property
    def specimens(self) -> int:
        """The number of specimens that were counted in the period."""
        return sum(self.specimens_by_day.values())

    @property
    def first_day(self) -> date:
        return min(self.specimens_by_day)

    @property
    def last_day(self) -> date:
        return max(self.specimens_by_day)

    @property
    def has_bins(self) -> bool:
        """Whether the bundle stores bins, which those of the first release do not."""
        return all(field.bins for field in self.fields)

    @property
    def is_judged(self) -> bool:
        """Whether the rule ever had enough specimens to find a drift."""
        return bool((self.daily.trailing(WINDOW_DAYS[-1])[1] >= FEWEST_SPECIMENS).any())

    def verdict(self) -> str:
        """Returns one sentence that names the fields that drifted, or says that none did."""
        counted = f"{self.specimens:,} specimens of version {self.version}"
        if not self.is_judged:
            return f"The {counted} are too few to show drift, which takes {FEWEST_SPECIMENS}."
        names = dict.fromkeys(each.watched.field.name for each in self.episodes)
        return f"{listed(names) if names else 'No field'} drifted in the {counted}."


@dataclass(frozen=True, repr=False)
class DriftReport:
    """The drift in a task's fields over a period, for each version that answered in it."""

    versions: list[VersionDrift]
    # These say which counts could not be used, and why.
    problems: list[str]
    # The specimens that were counted on each day, from four weeks before the period.
    specimens_by_day: Counter[date]
    # Whether the task is of a kind whose fields are counted at all.
    is_watched: bool = True

    @property
    def drifted_fields(self) -> list[str]:
        """The names of the fields that drifted at any time in the period."""
        names = []
        for version in self.versions:
            names += [episode.watched.field.name for episode in version.episodes]
        return list(dict.fromkeys(names))

    @property
    def drifting_fields(self) -> list[str]:
        """The names of the fields that were still drifted on the last day that can be judged."""
        # A new version's first few specimens cannot show that a drift has ended.
        judged = [version for version in self.versions if version.is_judged]
        last_day = max((version.last_day for version in judged), default=None)
        names = []
        for version in judged:
            if version.last_day == last_day:
                names += [each.watched.field.name for each in version.episodes if not each.until]
        return list(dict.fromkeys(names))

    @property
    def is_drifting(self) -> bool:
        """Whether any field is among `drifting_fields`."""
        return bool(self.drifting_fields)

    @property
    def notices(self) -> list[str]:
        """What the reader must know of the counts that are missing and the drift that is unseen."""
        notices = list(self.problems)
        for version in self.versions:
            whole = version.daily.first_whole_week_ends
            if version.episodes and version.last_day < whole:
                notices.append(
                    f"Version {version.version} has less than a week of counts, and a weekend's "
                    f"patients differ from a weekday's. If that could explain the drift, review "
                    f"again after {whole}."
                )
            if not version.has_bins:
                notices.append(
                    f"Version {version.version} stores only percentiles. They show a large shift "
                    "in a number or a rise in gaps, but nothing of a category, and little of a "
                    "grade or a code: train it again to watch every field."
                )
        return notices

    def lines(self) -> list[str]:
        """Returns the verdicts, the clearest episodes and the notices, for a terminal."""
        lines = []
        for version in self.versions:
            lines.append(version.verdict())
            lines += [f"  {_sentence(episode)}" for episode in version.episodes[:_MOST_LINES]]
            if (more := len(version.episodes) - _MOST_LINES) > 0:
                lines.append(f"  The page and the JSON list {more:,} more.")
        return [formats.printable(line) for line in lines + self.notices]

    def summary(self) -> dict[str, object]:
        """Returns the findings as plain values, ready for JSON."""
        versions = [
            {
                "version": version.version,
                "specimens": version.specimens,
                "judged": version.is_judged,
                "episodes": list(map(_as_plain, version.episodes)),
            }
            for version in self.versions
        ]
        return {
            "fields": self.drifted_fields,
            "drifting": self.is_drifting,
            "watched": self.is_watched,
            "versions": versions,
            "notices": self.notices,
        }

    def section(self) -> Markup:
        """Returns the page's part on drift, with its heading."""
        values = {"plot": _plot, "change_words": _CHANGE_WORDS, "described": _described}
        return Markup(render("drift.html", report=self, **values))

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def _described(watched: WatchedShare) -> str:
    """Says which specimens a share is of, such as `above 120 /uL` or `2+ or more`."""
    field, bins = watched.field, watched.bins
    if watched.change.is_of_gaps:
        return "present" if watched.is_outside else "missing"
    if watched.change is Change.MIX:
        return f"{'not ' if watched.is_outside else ''}{field.words[bins.start]}"
    is_higher = watched.change is Change.HIGHER
    edge = edges_of(field)[bins.start - 1 if is_higher else bins.stop - 1]
    if field.words:
        return _grades(field.words, int(np.floor(edge)), is_higher)
    # An edge that lies just below a round number is told by that number.
    rounded = float(f"{edge:.6g}") if edge != just_below(0) else 0.0
    quantity = f"{rounded:g} {field.unit}".strip()
    if edge == just_below(rounded):
        return f"{quantity} or more" if is_higher else f"below {quantity}"
    return f"above {quantity}" if is_higher else f"{quantity} or less"


def _grades(words: Sequence[str], last_below: int, is_higher: bool) -> str:
    """Names the grades above `last_below`, or those up to it."""
    if is_higher:
        higher = words[last_below + 1 :]
        return f"{higher[0]} or more" if len(higher) > 1 else words[-1]
    if last_below < 0:
        return f"below {words[0]}"
    return f"{words[last_below]} or less" if last_below else words[0]


def _sentence(episode: DriftEpisode) -> str:
    watched = episode.watched
    words, bound = _CHANGE_WORDS[watched.change], "" if watched.field.bins else "at most "
    when = f"has been {words} since about {episode.since}"
    if episode.until:
        when = f"was {words} from about {episode.since} to {episode.until}"
    return (
        f"{watched.field.name} {when}: {episode.share:.0%} of {episode.specimens:,} were "
        f"{_described(watched)}, against {bound}{watched.in_training:.0%} in training."
    )


def _as_plain(episode: DriftEpisode) -> dict[str, object]:
    return {
        "field": episode.watched.field.name,
        "change": episode.watched.change.value,
        "since": episode.since.isoformat(),
        "noticed": episode.noticed.isoformat(),
        "until": episode.until.isoformat() if episode.until else None,
        "share_of": _described(episode.watched),
        "share": episode.share,
        "training_share": episode.watched.in_training,
        "specimens": episode.specimens,
    }


def _plot(version: VersionDrift) -> Markup:
    """Draws the clearest episodes' shares over time."""
    episodes = version.episodes[:_MOST_PLOTS]
    columns = min(len(episodes), 2)
    rows = -(-len(episodes) // columns)
    with plots.plot(height_inches=2.3 * rows, rows=rows, columns=columns) as chart:
        for axes, episode in zip(chart.panels, episodes, strict=False):
            _draw(axes, version.daily, episode)
        for axes in chart.panels[len(episodes) :]:
            axes.set_visible(False)
    return chart.svg


def _draw(axes: Axes, daily: DailyShares, episode: DriftEpisode) -> None:
    def shares(window_days: int) -> list[float]:
        counts, totals = (each[:, episode.column] for each in daily.trailing(window_days))
        return list(counts / np.where(totals > 0, totals, np.nan))

    watched, days = episode.watched, [day.toordinal() for day in daily.days]
    start, end = episode.since.toordinal(), (episode.until or daily.days[-1]).toordinal()
    axes.axvspan(start - 0.5, end + 0.5, color=plots.WARNING, alpha=0.1, linewidth=0)
    axes.axhline(watched.in_training, color=plots.MUTED, linestyle="--", linewidth=1)
    axes.plot(days, shares(1), ".", color=plots.ACCENT, alpha=0.45, clip_on=False)
    axes.plot(days, shares(WINDOW_DAYS[0]), color=plots.ACCENT)
    title = f"{watched.field.name}: {_described(watched)}"
    if len(title) > _MOST_TITLE_CHARACTERS:
        title = f"…{title[-_MOST_TITLE_CHARACTERS:]}"
    axes.set(title=formats.printable(title), ylim=(0, 1), xlim=(days[0] - 2, days[-1] + 2))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter(lambda day, _: date.fromordinal(int(day)).isoformat())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
