import numpy as np
import pytest

from labwatt.evaluation.alarms import Alarms, alarm_cutoff

SCORES = [[0.1, 0.6, 0.4, 0.7], [0.9, 0.2], [], [0.1, 0.1, 0.3], [0.2, 0.5, 0.8], [0.1, 0.1]]
ALARMS = Alarms.at_cutoff(np.array([1, 1, 1, 0, 0, 0]), list(map(np.array, SCORES)), 0.5)


def test_the_end_of_a_history_decides_and_a_refusal_is_a_miss():
    figures = {name: figure.value for name, figure in ALARMS.figures().items()}
    assert figures["sensitivity"] == figures["min_sensitivity_ppv"] == pytest.approx(1 / 3)
    assert figures["ppv"] == 0.5
    assert ALARMS.best_min_sensitivity_ppv() == 0.5


def test_an_alarm_counts_each_time_that_it_starts():
    assert ALARMS.alarms_per_100 == pytest.approx(100 * 4 / 6)
    assert ALARMS.patients_alarmed_per_100 == 50
    assert ALARMS.true_alarm_hour_quartiles == [1.25, 1.5, 1.75]
    assert [ALARMS.share_alarmed(1, hour) for hour in (0, 1, np.inf)] == [0, 1 / 3, 2 / 3]


def test_an_hour_is_judged_among_the_stays_that_reach_it():
    assert ALARMS.auroc_at(2).value == pytest.approx(5 / 6)
    assert ALARMS.auroc_at(4) is None


@pytest.mark.parametrize(("specificity", "cutoff"), [(None, 0.65), (0.5, 0.45), (0.99, 0.95)])
def test_cutoff(specificity, cutoff):
    positive = np.array([0, 1, 1, 0, 1, 0, 0], bool)
    scores = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3])
    assert alarm_cutoff(positive, scores, specificity) == pytest.approx(cutoff)
