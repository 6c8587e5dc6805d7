"""Names the control tests whose text the host has written, and takes their results out of a report.

A name is drawn for each sandbox, so a submission cannot know it. Python's control tests are made in control_tests.py.
"""

from __future__ import annotations

import os
import random
from typing import Any, Callable

WORDS_IN_A_NAME = 4
SPELLINGS: dict[str, Callable[[list[str]], str]] = {
    "@@snake_case@@": "_".join,
    "@@CamelCase@@": lambda words: "".join(map(str.title, words)),
    "@@plain words@@": " ".join,
}
_SEED = os.urandom(16).hex()
"""The runs of a shared sandbox get the same names, so that they can share what is compiled."""


def with_named_controls(plan: dict[str, Any]) -> dict[str, Any]:
    """The plan with the control tests among its `edits`. `control_names` says which label each new name stands for."""
    edits, names = list(plan["edits"]), {}
    insertions = plan.get("insertions", {})
    for label in filter(insertions.__contains__, plan["planted"]):
        draw = random.Random(_SEED + label)
        words = draw.choices(plan["words"] or ["case"], k=WORDS_IN_A_NAME - 1)
        words.append(f"{draw.choice('vnx')}{draw.randrange(1000, 10_000)}")
        text = insertions[label]["text"]
        for placeholder, spell in SPELLINGS.items():
            if placeholder in text:
                text = text.replace(placeholder, spell(words))
                names[spell(words)] = label
        edits.append({**insertions[label], "text": text})
    return {**plan, "edits": edits, "control_names": names}


def take_out(results: dict[str, Any], plan: dict[str, Any], top_level: Callable[[str], str]) -> dict[str, Any]:
    """Removes the control tests from `results`, and returns what the report says of them. Their subtests may pass."""
    names: dict[str, str] = plan["control_names"]
    outcomes: dict[str, list[str]] = {label: [] for label in names.values()}
    first = len(results)
    for place, test in enumerate(list(results)):
        label = next((label for name, label in names.items() if name in test), None)
        if label is not None:
            outcome = results.pop(test)[1]
            outcomes[label] += [outcome] if top_level(test) == test else []
            first = min(first, place)
    compared = [label for label in plan.get("comparing", ()) if "failed" in outcomes.get(label, ())]
    return {"controls": outcomes, "before_controls": first, "compared": compared}
