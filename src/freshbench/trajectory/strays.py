"""Sums up the reports, patches and other files that lie among the logs in a folder."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from freshbench.trajectory.readers import FORMATS
from freshbench.trajectory.records import Gap

MAX_SINGLY = 3
MAX_NAMES = 8

_TASK_OR_NUMBER = re.compile(r"[\w-]+__[\w-]+|\b[0-9a-f-]{8,}\b|\d+")


def condensed(gaps: Iterable[Gap], named: Sequence[Path]) -> list[Gap]:
    """One entry for many files of one ending, after the rest. A file that the user named keeps its own."""
    rest, strays, names = [], defaultdict(list), set(map(str, named))
    for gap in dict.fromkeys(gaps):
        if gap.is_no_log and gap.location not in names:
            strays[Path(gap.location).suffix].append(gap)
        else:
            rest.append(gap)
    for _, group in sorted(strays.items()):
        rest += group if len(group) <= MAX_SINGLY else [_summary(sorted(gap.location for gap in group))]
    return rest


def _summary(files: list[str]) -> Gap:
    kinds = Counter(_TASK_OR_NUMBER.sub("*", os.path.basename(file)) for file in files)
    listed = ", ".join(f"{name} ({count})" for name, count in kinds.most_common(MAX_NAMES))
    others = f" and {len(kinds) - MAX_NAMES} other names" if len(kinds) > MAX_NAMES else ""
    return Gap(f"{files[0]} and {len(files) - 1} more", f"Unknown format: {listed}{others} are not logs of {FORMATS}.")
