"""Overlaps with corpora on a terminal: the task's text beside the corpus's."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Mapping
from itertools import zip_longest
from typing import get_args

from freshbench.cli.output import columns, plain
from freshbench.model.screening import FLAGGED, CorpusMatch, CorpusScreening, Verdict

MOST_SHOWN, MOST_LINES = 20, 12


def report(results: Mapping[str, CorpusScreening]) -> str:
    order = get_args(Verdict)
    ranked = sorted(results.items(), key=lambda item: order.index(item[1].verdict))
    flagged = [(name, result) for name, result in ranked if result.verdict in FLAGGED]
    parts = [f"{plain(name)}: {one.verdict}\n{side_by_side(one.matches[0])}\n" for name, one in flagged[:MOST_SHOWN]]
    parts.append(columns((one.verdict, name, _remark(one)) for name, one in ranked))
    counts = Counter(result.verdict for _, result in ranked)
    return "\n".join([*parts, "", ", ".join(f"{count} {verdict}" for verdict, count in counts.items()) + "."])


def side_by_side(match: CorpusMatch) -> str:
    width = max((shutil.get_terminal_size((120, 0)).columns - 5) // 2, 30)
    ours, theirs = (_wrapped(text, width) for text in (match.task_excerpt, match.excerpt))
    rows = [f"  {left:<{width}} | {right}".rstrip() for left, right in zip_longest(ours, theirs, fillvalue="")]
    where = " ".join(f"{match.part} {match.path} | {match.location}".split())
    return "\n".join([f"  {where}: {match.containment:.0%}, {match.channel}", *rows[:MOST_LINES]])


def _remark(result: CorpusScreening) -> str:
    twin = result.near_duplicate
    repeats = f" Its fix is nearly that of {twin.of} (Jaccard similarity {twin.jaccard:.2f})." if twin else ""
    return (result.detail if result.verdict != "clean" else "") + repeats


def _wrapped(text: str, width: int) -> list[str]:
    lines = textwrap.dedent(plain(text).expandtabs(4)).split("\n")
    return [line[start : start + width] for line in lines for start in range(0, max(len(line), 1), width)]
