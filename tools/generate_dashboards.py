"""Writes the Grafana dashboards, which the chart and the Compose file both use."""

import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent.parent / "helm/labwatt/files/dashboards"
SOURCE = {"type": "prometheus", "uid": "${datasource}"}
TASK = '{task=~"$task"}'
GRID_COLUMNS = 24

Json = dict[str, Any]


def rate(metric: str, by: str = "", labels: str = TASK) -> str:
    """Returns PromQL for a labwatt counter's rate, summed by the labels in `by`."""
    grouping = f"by ({by}) " if by else ""
    return f"sum {grouping}(rate(labwatt_{metric}{labels}[$__rate_interval]))"


def while_used(metric: str, by: str) -> str:
    """Returns the same as `rate`, but without the series that have never left zero."""
    return f"{rate(metric, by)} and sum by ({by}) (labwatt_{metric}{TASK}) > 0"


def in_range(metric: str) -> str:
    """Returns PromQL for a labwatt counter's increase over the dashboard's time range."""
    return f"sum(increase(labwatt_{metric}{TASK}[$__range]))"


def quantile(share: float, metric: str, by: str) -> str:
    """Returns PromQL for a quantile of a labwatt histogram."""
    return f"histogram_quantile({share}, {rate(f'{metric}_bucket', f'le, {by}')})"


def panel(kind: str, title: str, unit: str, description: str, queries: dict[str, str]) -> Json:
    """Returns a Grafana panel. `queries` maps each legend to its PromQL."""
    targets = [
        {"refId": chr(ord("A") + index), "expr": expr, "legendFormat": legend, "datasource": SOURCE}
        for index, (legend, expr) in enumerate(queries.items())
    ]
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": {"unit": unit}, "overrides": []},
    }


def graph(title: str, unit: str, description: str, queries: dict[str, str]) -> Json:
    """Returns a time series panel, in which a budget or a figure from training is dashed."""
    made = panel("timeseries", title, unit, description, queries)
    made["fieldConfig"]["defaults"] |= {"min": 0, "custom": {"fillOpacity": 10}}
    dashed = {"id": "custom.lineStyle", "value": {"fill": "dash", "dash": [6, 6]}}
    if any(legend.endswith(("in training", "budget")) for legend in queries):
        matcher = {"id": "byRegexp", "options": ".*(in training|budget)"}
        made["fieldConfig"]["overrides"].append({"matcher": matcher, "properties": [dashed]})
    return made | {"options": {"tooltip": {"mode": "multi", "sort": "desc"}}}


def stat(
    title: str, unit: str, description: str, expr: str, legend: str = "", **colours_from: float
) -> Json:
    """Returns a panel that shows one number.

    `red=0.01` makes it green below 0.01 and red from there on, and `green=1` does the reverse.
    """
    made = panel("stat", title, unit, description, {legend: expr})
    made["targets"][0]["instant"] = True
    base = "green" if "red" in colours_from else "red" if colours_from else "text"
    steps = [{"color": colour, "value": value} for colour, value in colours_from.items()]
    thresholds = {"mode": "absolute", "steps": [{"color": base, "value": None}, *steps]}
    made["fieldConfig"]["defaults"] |= {"thresholds": thresholds, "color": {"mode": "thresholds"}}
    text = "value_and_name" if legend else "value"
    return made | {"options": {"reduceOptions": {"calcs": ["lastNotNull"]}, "textMode": text}}


def service() -> list[list[Json]]:
    """Returns the rows of the dashboard of traffic, latency and errors."""
    faults = f"max(task:labwatt_faults:ratio_rate5m{TASK} > 0) or vector(0)"
    job = '{job="labwatt"}'
    # A gateway reports each of its server's processes, and any other service only itself.
    cpu = (
        "rate(labwatt_process_cpu_seconds_total[$__rate_interval])"
        f" or on (instance) rate(process_cpu_seconds_total{job}[$__rate_interval])"
    )
    memory = f"labwatt_process_memory_bytes or on (instance) process_resident_memory_bytes{job}"
    return [
        [
            stat(
                "Ready gateways",
                "none",
                "The number of gateways that can answer.",
                "sum(labwatt_ready) or vector(0)",
                green=1,
            ),
            stat(
                "Backends",
                "bool_on_off",
                "On while every gateway reaches a replica.",
                "min by (backend) (labwatt_backend_up)",
                "{{backend}}",
                green=1,
            ),
            stat(
                "Faults",
                "percentunit",
                "The worst task's share of calls that fail through no fault of the caller.",
                faults,
                red=0.01,
            ),
            stat(
                "Alerts firing",
                "none",
                "Each alert says what to do.",
                'count(ALERTS{alertname=~"Labwatt.*", alertstate="firing"}) or vector(0)',
                red=1,
            ),
        ],
        [
            graph(
                "Calls answered",
                "reqps",
                "A call may hold many specimens.",
                {"{{task}}": rate("requests_total", "task")},
            ),
            graph(
                "Calls failed",
                "reqps",
                "By gRPC status. A refused specimen is an answer, not a failure.",
                {"{{code}}": while_used("errors_total", "code")},
            ),
        ],
        [
            graph(
                "Latency",
                "s",
                "Within the gateway, from reading to the audit record.",
                {
                    "{{task}} median": quantile(0.5, "request_duration_seconds", "task"),
                    "{{task}} p99": quantile(0.99, "request_duration_seconds", "task"),
                },
            ),
            graph(
                "Latency by stage",
                "s",
                "p99. `run` includes the queue and the RPC to a backend.",
                {"{{stage}}": quantile(0.99, "stage_duration_seconds", "stage")},
            ),
        ],
        [
            graph(
                "CPU",
                "percentunit",
                "The share of one core in use. A gateway can use about one core at most.",
                {"{{instance}} {{process}}": cpu},
            ),
            graph(
                "Memory",
                "bytes",
                "Resident. A gateway divides the pages that its processes share among them.",
                {"{{instance}} {{process}}": memory},
            ),
        ],
        [
            graph(
                "Bridge: messages",
                "ops",
                "HL7 messages received. `ignored` ones have no order that feeds a task.",
                {"{{outcome}}": rate("bridge_messages_total", "outcome", "")},
            ),
            graph(
                "Bridge: queue",
                "none",
                "Accessions not yet scored, and answers not yet accepted.",
                {"{{state}}": "sum by (state) (labwatt_bridge_queue)"},
            ),
            graph(
                "Bridge: longest wait",
                "s",
                "Of the oldest in each state.",
                {"{{state}}": "max by (state) (labwatt_bridge_oldest_seconds)"},
            ),
        ],
    ]


def energy() -> list[list[Json]]:
    """Returns the rows of the dashboard of power, receipts and what routing saves."""
    own = '{use="requests"}'
    routed, dearest = "routed_cost_joules_total", "most_accurate_cost_joules_total"
    charged, saved = in_range("receipt_joules_total"), f"({in_range(dearest)} - {in_range(routed)})"
    given, grey = (
        rate(f"{each}_total", "task, model") for each in ("predictions", "indeterminates")
    )
    scored = f"({given} + {grey})"
    models_part = rate("receipt_model_joules_total", "task")
    per_model = rate("receipt_joules_total", "task, model")
    return [
        [
            stat(
                "Measured",
                "percentunit",
                "The share of processes with a meter. The rest estimate from CPU time.",
                "avg(labwatt_energy_measured)",
            ),
            stat(
                "Charged",
                "joule",
                "The sum of receipts in this time range, above idle.",
                charged,
            ),
            stat(
                "Saved by routing",
                "joule",
                "In this time range, against always the most accurate model, by profiled costs.",
                saved,
            ),
            stat(
                "Saved, as a share",
                "percentunit",
                "The saving, as a share of what the most accurate model would have been charged.",
                f"{saved} / ({charged} + {saved})",
            ),
        ],
        [
            graph(
                "labwatt's power above idle",
                "watt",
                "By service and source. `estimate` is CPU time multiplied by a coefficient.",
                {"{{service}} ({{source}})": rate("energy_joules_total", "service, source", own)},
            ),
            graph(
                "Measured power",
                "watt",
                "Whole machines, if `labwatt meter` runs. Zones overlap, so do not add them.",
                {"{{instance}} {{device}} {{zone}}": "labwatt_meter_watts"},
            ),
        ],
        [
            graph(
                "Power budget",
                "watt",
                "With --power-budget: all of a server's processes, averaged over its window.",
                {
                    "{{instance}} ({{source}})": "labwatt_power_average_watts",
                    "{{instance}} budget": "labwatt_power_budget_watts",
                },
            ),
            graph(
                "Held back by the budget",
                "reqps",
                "Batches and images that had to wait, or were told to come again later.",
                {"{{action}}": rate("power_held_calls_total", "action", "")},
            ),
        ],
        [
            graph(
                "Receipts",
                "watt",
                "Joules charged a second.",
                {
                    "{{task}} {{model}} ({{source}})": rate(
                        "receipt_joules_total", "task, model, source"
                    )
                },
            ),
            graph(
                "Energy per specimen",
                "joule",
                "The whole receipt, for each specimen scored. Batches lower it most.",
                {"{{task}} {{model}}": f"{per_model} / ({scored} > 0)"},
            ),
        ],
        [
            graph(
                "The model's part",
                "percentunit",
                "The model's share of the receipts. The rest is transport, checks and audit.",
                {"{{task}}": f"{models_part} / {rate('receipt_joules_total', 'task')}"},
            ),
            graph(
                "Routed, and always the most accurate",
                "watt",
                "The models' profiled costs.",
                {"routed": rate(routed), "most accurate": rate(dearest)},
            ),
            graph(
                "Price of a CPU second",
                "joule",
                "The energy above idle at which receipts charge a CPU second.",
                {"{{service}}": "avg by (service) (labwatt_energy_joules_per_cpu_second)"},
            ),
        ],
    ]


def models() -> list[list[Json]]:
    """Returns the rows of the dashboard of versions, refusals and drift."""

    def drift(title: str, description: str, live: str, training: str, label: str) -> Json:
        highest = f"topk(10, task_{label}:labwatt_{live}:ratio_6h{TASK})"
        usual = f"max by (task, {label}) (labwatt_training_{training}_ratio)"
        legend = "{{task}} {{" + label + "}}"
        queries = {
            legend: highest,
            f"{legend} in training": f"{usual} and on (task, {label}) {highest}",
        }
        return graph(
            title, "percentunit", f"{description} Over six hours; the ten highest.", queries
        )

    scores = f"task_field_change:labwatt_drift_score:max{TASK}"
    fields = graph(
        "Drift in the fields",
        "none",
        "At 1 or more, a field has drifted by the rule of `labwatt review`. The ten highest.",
        {"{{task}} {{field}}: {{change}}": f"topk(10, {scores})"},
    )
    steps = [{"color": "green", "value": None}, {"color": "red", "value": 1}]
    fields["fieldConfig"]["defaults"] |= {
        "thresholds": {"mode": "absolute", "steps": steps},
        "custom": {"thresholdsStyle": {"mode": "dashed"}, "axisSoftMax": 1.5},
    }
    by_model = "{{task}} {{model}}"
    return [
        [
            stat(
                "Live version",
                "none",
                "The lowest version that any gateway serves.",
                f"min by (task) (labwatt_live_version{TASK})",
                "{{task}}",
            ),
            stat(
                "Store problems",
                "none",
                "Versions and models that cannot be served. `labwatt status` names them.",
                "sum(max by (task) (labwatt_store_problems)) or vector(0)",
                red=1,
            ),
            stat(
                "Refused",
                "percentunit",
                "The worst task's share of specimens, over six hours.",
                f"max(task:labwatt_refusals:ratio_6h{TASK} > 0) or vector(0)",
                red=0.05,
            ),
            stat(
                "Drifted fields",
                "none",
                "`labwatt review` says since when, and by how much.",
                f"count(max by (task, field) ({scores}) >= 1) or vector(0)",
                red=1,
            ),
        ],
        [
            fields,
            graph(
                "Specimens counted for drift",
                "none",
                "In the last four weeks, for the live version. Judging takes at least 30.",
                {"{{task}}": f"max by (task) (labwatt_drift_specimens{TASK})"},
            ),
        ],
        [
            graph(
                "Specimens by model",
                "ops",
                "Scored a second.",
                {by_model: while_used("predictions_total", "task, model")},
            ),
            graph(
                "Why each model was chosen",
                "reqps",
                "`fallback` means that the routed model was down.",
                {"{{model}}: {{route}}": while_used("requests_total", "model, route")},
            ),
            graph(
                "Refusals",
                "ops",
                "Specimens a second, by kind. Answers in a grey zone are shown beside them.",
                {
                    "{{task}} {{code}}": while_used("refusals_total", "task, code"),
                    "{{task}} indeterminate": rate("indeterminates_total", "task"),
                },
            ),
        ],
        [
            drift(
                "Positive rate", "The share labelled positive.", "positives", "positive", "model"
            ),
            drift(
                "Missing values",
                "The share of scored specimens that lack a field.",
                "missing_values",
                "missing",
                "field",
            ),
            drift(
                "Out-of-range values",
                "The share beyond what training saw.",
                "extreme_values",
                "extreme",
                "field",
            ),
        ],
        [
            graph(
                "Shadow: specimens",
                "ops",
                "The live specimens that a candidate version scored, and those it did not.",
                {
                    "{{task}} {{version}}: {{outcome}}": rate(
                        "shadow_specimens_total", "task, version, outcome"
                    )
                },
            ),
            graph(
                "Shadow: power",
                "watt",
                "What scoring them again burns. No receipt includes it.",
                {"{{task}} {{version}}": rate("shadow_joules_total", "task, version")},
            ),
        ],
        [
            graph(
                "Held-out accuracy",
                "none",
                "AUROC, or a detector's average precision. It changes with the version.",
                {by_model: f"max by (task, model) (labwatt_model_accuracy_ratio{TASK})"},
            ),
            graph(
                "Profiled cost",
                "joule",
                "The profiled cost of a specimen, which energy budgets are compared with.",
                {by_model: f"max by (task, model) (labwatt_model_cost_joules{TASK})"},
            ),
        ],
    ]


def dashboard(name: str, description: str, rows: list[list[Json]]) -> Json:
    """Returns a whole dashboard, in which each row's panels share its width equally."""
    panels: list[Json] = []
    top = 0
    for row in rows:
        width, height = GRID_COLUMNS // len(row), 4 if row[0]["type"] == "stat" else 8
        for column, each in enumerate(row):
            place = {"x": column * width, "y": top, "w": width, "h": height}
            panels.append(each | {"id": len(panels) + 1, "gridPos": place})
        top += height
    task = {
        "name": "task",
        "type": "query",
        "datasource": SOURCE,
        "query": "label_values(labwatt_live_version, task)",
        "refresh": 2,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"selected": True, "text": "All", "value": "$__all"},
    }
    variables = [{"name": "datasource", "type": "datasource", "query": "prometheus"}, task]
    siblings = {"type": "dashboards", "tags": ["labwatt"], "keepTime": True, "includeVars": True}
    unused = dict.fromkeys(("title", "icon", "tooltip"), "") | {
        "asDropdown": False,
        "targetBlank": False,
    }
    return {
        "uid": f"labwatt-{name}",
        "title": f"labwatt: {name}",
        "description": description,
        "tags": ["labwatt"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "links": [siblings | unused],
        "templating": {"list": variables},
        "panels": panels,
    }


def main() -> None:
    """Writes each dashboard to the chart's folder."""
    for rows, description in (
        (service, "Whether labwatt is healthy."),
        (energy, "What labwatt burns, and what routing saves."),
        (models, "Which models answer, and whether specimens still look like training's."),
    ):
        made = dashboard(rows.__name__, description, rows())
        (FOLDER / f"labwatt-{rows.__name__}.json").write_text(json.dumps(made, indent=2) + "\n")


if __name__ == "__main__":
    main()
