"""Results to report on."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
from scipy.special import expit

from freshbench.evaluate.result_files import read_results
from freshbench.evaluate.result_table import tabulate
from freshbench.evaluate.score_report import report_of


def grid(**systems):
    """Rows from a string for each system: 1 is resolved, 0 is not, and a dot is missing."""
    return [
        {"system": name, "instance_id": f"t{at:02}", "resolved": mark == "1"}
        for name, marks in systems.items()
        for at, mark in enumerate(marks)
        if mark != "."
    ]


def saved(path, rows):
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    return path


def tabled(folder, rows):
    return tabulate(read_results([saved(folder / "rows.jsonl", rows)]))


def reported(folder, rows):
    return report_of(tabled(folder, rows))


def simulated(tasks=240, trials=2):
    """Four systems on a year of tasks. The second has seen those from before its cutoff."""
    random, start = np.random.default_rng(1), datetime(2026, 1, 1, tzinfo=UTC)
    hardness = random.normal(0, 1.3, tasks)
    systems = {"large": (1.1, 1.9, 0), "memoriser": (-0.5, 0.8, 2.2), "medium": (0.3, 0.5, 0), "small": (-1.2, 0.1, 0)}
    cutoffs = {"large": 2, "memoriser": 6, "medium": 4, "small": 9}
    return [
        {
            "system": name,
            "instance_id": f"task-{at:03}",
            "trial": trial,
            "resolved": bool(random.random() < expit(skill - hardness[at] + recall * (day.month <= cutoffs[name]))),
            "repo": f"example/repo-{at % 9}",
            "first_public_at": day,
            "cutoff": f"2026-{cutoffs[name]:02}",
            "cost": round(cost * random.uniform(0.5, 1.5), 3),
        }
        for name, (skill, cost, recall) in systems.items()
        for at, day in ((at, start + timedelta(days=364 * at / tasks)) for at in range(tasks))
        for trial in range(1, trials + 1)
    ]
