"""Formats the results of a scan of corpora for a terminal, with the task's text beside the corpus's."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Mapping
from itertools import zip_longest
from typing import get_args

from freshbench.formats.terminal import columns, plain
from freshbench.model.screening import FLAGGED, CorpusMatch, CorpusScreening, Verdict

_MAX_SHOWN, _MAX_LINES = 20, 12


def report(results: Mapping[str, CorpusScreening]) -> str:
    order = get_args(Verdict)
    ranked = sorted(results.items(), key=lambda item: order.index(item[1].verdict))
    flagged = [(name, result) for name, result in ranked if result.verdict in FLAGGED]
    parts = []
    for name, result in flagged[:_MAX_SHOWN]:
        parts.append(f"{plain(name)}: {result.verdict}\n{side_by_side(result.matches[0])}\n")
    parts.append(columns((result.verdict, name, _remark(result)) for name, result in ranked))
    counts = Counter(result.verdict for _, result in ranked)
    return "\n".join([*parts, "", ", ".join(f"{count} {verdict}" for verdict, count in counts.items()) + "."])


def side_by_side(match: CorpusMatch) -> str:
    width = max((shutil.get_terminal_size((120, 0)).columns - 5) // 2, 30)
    ours, theirs = (_wrapped(text, width) for text in (match.task_excerpt, match.excerpt))
    rows = [f"  {left:<{width}} | {right}".rstrip() for left, right in zip_longest(ours, theirs, fillvalue="")]
    where = " ".join(f"{match.part} {match.path} | {match.location}".split())
    return "\n".join([f"  {where}: {match.containment:.0%}, {match.channel}", *rows[:_MAX_LINES]])


def _remark(result: CorpusScreening) -> str:
    remark = "" if result.verdict == "clean" else result.detail
    duplicate = result.near_duplicate
    if duplicate:
        remark += f" Its fix is nearly that of {duplicate.of} (Jaccard similarity {duplicate.jaccard:.2f})."
    return remark


def _wrapped(text: str, width: int) -> list[str]:
    lines = textwrap.dedent(plain(text).expandtabs(4)).split("\n")
    return [line[start : start + width] for line in lines for start in range(0, max(len(line), 1), width)]
