"""Tokens and cost, as the agent or its log states them."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from freshbench.model.results import Usage
from freshbench.trajectory.records import Node, read_records

_Stated = tuple[float | None, float | None, float | None]


def usage_in(*groups: Iterable[Path]) -> Usage:
    """For each figure, the first group that states it decides, and its files add up."""
    totals = [list(map(_last, files)) for files in groups]

    def figure(at: int) -> float | None:
        stated = ([value for total in group if (value := total[at]) is not None] for group in totals)
        return next((math.fsum(values) for values in stated if values), None)

    read, written = (None if count is None else int(count) for count in map(figure, (0, 1)))
    return Usage(input_tokens=read, output_tokens=written, cost=figure(2))


def _last(file: Path) -> _Stated:
    """In a stream of records, the last total holds."""
    records = (record for record in read_records(file) if isinstance(record, Node))
    found = [stated for record in records for stated in _stated(record) if stated != (None, None, None)]
    return found[-1] if found else (None, None, None)


def _stated(record: Node) -> Iterator[_Stated]:
    yield _sum(record["input_tokens"]), _sum(record["output_tokens"]), _sum(record["cost"])
    atif = record["final_metrics"]
    yield _sum(atif["total_prompt_tokens"]), _sum(atif["total_completion_tokens"]), _sum(atif["total_cost_usd"])
    if record["type"].value == "result":  # Claude Code
        used = record["usage"]
        read = _sum(used["input_tokens"], used["cache_read_input_tokens"], used["cache_creation_input_tokens"])
        yield read, _sum(used["output_tokens"]), _sum(record["total_cost_usd"])
    if totals := record["info"]["model_stats"]:  # SWE-agent and mini-swe-agent
        messages = record["messages"].items() if isinstance(record["messages"].value, list) else ()
        calls = [usage for message in messages if (usage := message["extra"]["response"]["usage"] or message["usage"])]
        yield (
            _sum(totals["tokens_sent"], *(call["prompt_tokens"] or call["input_tokens"] for call in calls)),
            _sum(totals["tokens_received"], *(call["completion_tokens"] or call["output_tokens"] for call in calls)),
            # Both write 0 for a model whose price they do not know.
            _sum(totals["instance_cost"]) or None,
        )


def _sum(*nodes: Node) -> float | None:
    numbers = [node.value for node in nodes if type(node.value) in (int, float) and 0 <= node.value < 1e15]
    return math.fsum(numbers) if numbers else None
