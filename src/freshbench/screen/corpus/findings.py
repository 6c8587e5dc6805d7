"""The best hits on each task, and what they amount to."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from freshbench.model.errors import storable
from freshbench.model.screening import FLAGGED, CorpusMatch, Part, Verdict, gravest
from freshbench.screen.corpus import twins
from freshbench.screen.corpus.material import Material
from freshbench.screen.corpus.rules import Held, can_clear, flag
from freshbench.screen.corpus.scan import EXCERPT_CHARACTERS, MOST_HITS, Hit
from freshbench.screen.corpus.sources.documents import place
from freshbench.screen.corpus.targets import Target
from freshbench.screen.corpus.views import View
from freshbench.screen.ngrams.channels import passage, tokens

MOST_MATCHES = 10


class Found(NamedTuple):
    corpus: str
    hit: Hit

    @property
    def share(self) -> float:
        return self.hit.matched / self.hit.total

    @property
    def location(self) -> str:
        file, row, label, line = self.hit.file, self.hit.row, self.hit.label, self.hit.line
        if not row:
            return place(file, line)
        about = ", ".join(filter(None, [label, f"line {line} of its text" * bool(line)]))
        return place(file, row) + f" ({about})" * bool(about)


class Findings:
    def __init__(self, materials: Sequence[Material], targets: Sequence[Target]) -> None:
        self._materials, self._targets = materials, targets
        self._best, self._twins = defaultdict[int, list[Found]](list), defaultdict[int, list[Found]](list)
        self._touched: set[int] = set()
        self._starts = [bisect_left(targets, task, key=lambda one: one.task) for task in range(len(materials) + 1)]

    def add(self, found: Found, *, is_twin: bool) -> None:
        own = (self._twins if is_twin else self._best)[found.hit.target]
        self._touched.add(found.hit.target if is_twin else self._targets[found.hit.target].task)
        own.append(found)
        own.sort(key=lambda one: -one.share)
        del own[MOST_HITS:]

    def parts(self, task: int) -> dict[Part, Verdict]:
        """Each that the task has. `clean` here takes the corpora to be whole."""
        material, views = self._materials[task], self._views(task)
        given: dict[Part, object] = {"fix": True, "tests": material.tests, "statement": material.statement.strip()}
        verdicts: dict[Part, Verdict] = {}
        for part in (part for part, has in given.items() if has):
            held = {view: self._held(numbers) for (own, view), numbers in views.items() if own == part}
            flags = [flag(view, files) for view, files in held.items() if task in self._touched]
            flags += ["likely"] if part == "fix" and self._twins.get(task) else []
            is_judged = any(can_clear(view, files) for view, files in held.items())
            verdicts[part] = gravest(flags) or ("clean" if is_judged else "too_small")
        return verdicts

    def matches(self, task: int) -> tuple[CorpusMatch, ...]:
        """Gravest first. A document is listed once for a file, under the view that tells most."""
        if task not in self._touched:
            return ()
        ranked: list[tuple[tuple[int, int, int, int], int | None, Found]] = []
        for (_, view), numbers in self._views(task).items():
            if verdict := flag(view, self._held(numbers)):
                for number in numbers:
                    for rank, found in enumerate(self._best.get(number, ())):
                        order = FLAGGED.index(verdict), rank, list(View).index(view), -found.hit.matched
                        ranked.append((order, number, found))
        own_twins = enumerate(self._twins.get(task, ()))
        ranked += [((FLAGGED.index("likely"), rank, len(View), 0), None, found) for rank, found in own_twins]
        listed: dict[object, tuple[int | None, Found]] = {}
        for _, target, found in sorted(ranked, key=lambda one: one[0]):
            ours = None if target is None else self._targets[target][1:3]
            listed.setdefault((ours, found.corpus, found.hit.file, found.hit.row), (target, found))
        return tuple(self._match(task, *one) for one in list(listed.values())[:MOST_MATCHES])

    def _views(self, task: int) -> dict[tuple[Part, View], list[int]]:
        views = defaultdict(list)
        for number in range(self._starts[task], self._starts[task + 1]):
            views[self._targets[number].part, self._targets[number].view].append(number)
        return views

    def _held(self, numbers: Sequence[int]) -> list[Held]:
        best = (own[0].hit.matched if (own := self._best.get(number)) else 0 for number in numbers)
        return [Held(self._targets[number].grams.total, matched) for number, matched in zip(numbers, best, strict=True)]

    def _match(self, task: int, number: int | None, found: Found) -> CorpusMatch:
        target, hit = None if number is None else self._targets[number], found.hit
        patch = storable(self._materials[task].patch[:EXCERPT_CHARACTERS])
        return CorpusMatch(
            part=target.part if target else "fix",
            path=target.path if target else "",
            corpus=found.corpus,
            location=hit.file if hit.is_private else found.location,
            channel=target.view.value if target else twins.CHANNEL,
            containment=round(found.share, 4),
            matched=hit.matched,
            total=hit.total,
            task_excerpt=_counterpart(target, hit.excerpt) if target else patch,
            excerpt="" if hit.is_private else hit.excerpt,
        )


def _counterpart(target: Target, excerpt: str) -> str:
    channel = target.view.channel
    shown = np.intersect1d(tokens(excerpt.encode())[channel].grams, target.grams.grams)
    return passage(target.text, tokens(target.text)[channel], channel, shown if len(shown) else target.grams.grams).text
