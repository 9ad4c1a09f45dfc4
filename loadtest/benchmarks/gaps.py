"""Measures how often a gap between groups is reported where there is none, and where there is one.

    python loadtest/benchmarks/gaps.py [FILES]

Each simulated file has 30% positives, and a model that is right for 80% of each class. Its
specimens fall at random into two sexes, five age bands and twelve wards of unequal size.
"""

import sys

import numpy as np

from labwatt.evaluation.answers import Answers
from labwatt.evaluation.grouping import Grouping
from labwatt.evaluation.subgroups import find_gaps

WEIGHTS_BY_COLUMN = {"Sex": [3, 1], "Age": [1, 6, 8, 5, 3], "Ward": list(range(1, 13))}
# Each case is the specimens in a file, the specimens of a patient, and the sensitivity in men.
CASES = [
    *((specimens, 1, 0.8) for specimens in (100, 400, 2000, 20_000)),
    *((specimens, 5, 0.8) for specimens in (400, 2000)),
    *((specimens, 1, in_men) for in_men in (0.3, 0.5) for specimens in (100, 400, 2000)),
]


def reports_a_gap(random: np.random.Generator, specimens: int, each: int, in_men: float) -> bool:
    """Simulates one file. If men have a true gap, only that one counts as reported."""
    count = specimens // each
    patients = np.repeat(np.arange(count), each)
    groupings = []
    for column, weights in WEIGHTS_BY_COLUMN.items():
        level_of = random.choice(len(weights), count, p=np.divide(weights, sum(weights)))
        groupings.append(Grouping(column, list(map(str, range(len(weights)))), level_of[patients]))
    truth = (random.random(count) < 0.3).astype(int)[patients]
    # Seven in ten of a patient's specimens share that patient's luck.
    shared = random.random(specimens) < 0.7
    luck = np.where(shared, random.random(count)[patients], random.random(specimens))
    chance = np.where((truth == 1) & (groupings[0].level_of == 1), in_men, 0.8)
    called = np.where(luck < chance, truth, 1 - truth)
    answers = Answers(truth, np.zeros((specimens, 2)), called)
    gaps = find_gaps(answers, ("negative", "positive"), patients, groupings)
    return any(in_men == 0.8 or (gap.column, gap.level) == ("Sex", "1") for gap in gaps)


def main(files: int) -> None:
    """Prints the share of the files of each case in which a gap is reported."""
    random = np.random.default_rng(0)
    print("specimens  per patient  sensitivity in men  gap reported")
    for specimens, each, in_men in CASES:
        share = np.mean([reports_a_gap(random, specimens, each, in_men) for _ in range(files)])
        print(f"{specimens:9,}  {each:11}  {in_men:18}  {share:12.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
