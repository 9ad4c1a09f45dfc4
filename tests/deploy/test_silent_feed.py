"""The alert on a silent feed, over weeks of results, which are too many to write out by hand."""

import random
import subprocess
from bisect import bisect_right
from pathlib import Path

import yaml

RULES = Path(__file__).resolve().parents[2] / "helm/labwatt/files/rules.yaml"
HOUR, DAY, STEP = 3600, 86_400, 900
DAYS = 19
# Day 0 is a Monday, so this is a Tuesday at ten.
CUT = 15 * DAY + 10 * HOUR


def arrivals(a_day, opens=8, closes=17, days_a_week=5):
    """Returns random times of results, within a laboratory's opening hours."""
    chance, times = random.Random(a_day), []
    for day in range(DAYS):
        if day % 7 < days_a_week:
            times += [day * DAY + chance.uniform(opens, closes) * HOUR for _ in range(a_day)]
    return sorted(times)


def series(task, times):
    counts = [bisect_right(times, now) for now in range(0, DAYS * DAY + 1, STEP)]
    latest = [round(times[count - 1]) if count else 0 for count in counts]
    for name, values in (("answers_total", counts), ("last_result_timestamp_seconds", latest)):
        values = " ".join(map(str, values))
        yield {"series": f'labwatt_bridge_{name}{{task="{task}"}}', "values": values}


def firing(at, *tasks, over="15m"):
    alerts = 'ALERTS{alertname="LabwattFeedSilent", alertstate="firing"}'
    return {
        "expr": f"group by (task) (count_over_time({alerts}[{over}]))",
        "eval_time": f"{at}s",
        "exp_samples": [{"labels": f'{{task="{task}"}}', "value": 1} for task in tasks],
    }


def test_a_cut_feed_is_noticed_but_no_night_or_weekend_is(tool, tmp_path):
    feeds = {
        "hospital": arrivals(600, opens=0, closes=24, days_a_week=7),
        "clinic": arrivals(50),
        "batch": arrivals(30, opens=9, closes=9.2),
        "small": arrivals(8),
    }
    inputs = []
    for task, times in feeds.items():
        inputs += series(f"sound {task}", times)
        inputs += series(task, [time for time in times if not CUT < time < CUT + 3.2 * DAY])
    checks = [
        firing(CUT, over="15d"),
        firing(CUT + 90 * 60, "hospital"),
        firing(CUT + 4 * HOUR, "hospital", "clinic"),
        # The alert does not end because night has come.
        firing(CUT + 16 * HOUR, "hospital", "clinic"),
        firing(CUT + 25 * HOUR, "hospital", "clinic", "batch"),
        firing(DAYS * DAY, "batch"),
        firing(DAYS * DAY, "hospital", "clinic", "batch", over="19d"),
    ]
    # The other rules would only make these weeks slow to evaluate.
    rules = []
    for group in yaml.safe_load(RULES.read_text())["groups"]:
        rules += [rule for rule in group["rules"] if "bridge_silence" in str(rule)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "feed", "rules": rules}]}))
    test = {"interval": "15m", "input_series": inputs, "promql_expr_test": checks}
    tests = {"rule_files": ["rules.yaml"], "evaluation_interval": "15m", "tests": [test]}
    (tmp_path / "feed.yaml").write_text(yaml.dump(tests))
    subprocess.run([tool("promtool"), "test", "rules", tmp_path / "feed.yaml"], check=True)
