"""All that a table of results supports."""

from freshbench.evaluate.analysis.cautions import cautions_of
from freshbench.evaluate.analysis.contamination import Contamination, contamination_of
from freshbench.evaluate.analysis.health import Health, health_of
from freshbench.evaluate.analysis.linking import Linking, linking_of
from freshbench.evaluate.analysis.pairs import Pair, pairs_of, ranks_of
from freshbench.evaluate.analysis.scores import Score, score_of
from freshbench.evaluate.table import Table
from freshbench.evaluate.tokens import Counter
from freshbench.model.record import Record


class Report(Record):
    tasks: int
    warnings: tuple[str, ...]
    systems: tuple[Score, ...]
    """The best first."""
    pairs: tuple[Pair, ...]
    contamination: Contamination
    linking: Linking | None
    health: Health


def report_of(table: Table, counter: Counter | None = None) -> Report:
    pairs = pairs_of(table)
    ranks = ranks_of([one.name for one in table.entrants], pairs)
    scores = [score_of(one, table).model_copy(update={"rank": ranks[one.name]}) for one in table.entrants]
    return Report(
        tasks=len(table.known),
        warnings=tuple(cautions_of(table, scores)),
        systems=tuple(scores),
        pairs=tuple(pairs),
        contamination=contamination_of(table),
        linking=linking_of(table),
        health=health_of(table, pairs, counter or Counter()),
    )
