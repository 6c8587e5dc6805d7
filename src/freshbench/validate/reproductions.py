"""Finds scripts that reproduce a change: the failing assertions of its tests, and those again with other inputs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import TypeVar

from freshbench.ecosystems.examples import ExampleScripts, InputEdit, Observation, Rendering
from freshbench.ecosystems.runners import function_of
from freshbench.ecosystems.variants import Reference
from freshbench.grade.test_bed import TestBed
from freshbench.model.examples import Example, Script, ScriptResult
from freshbench.model.record import Value
from freshbench.model.validation import Validation
from freshbench.validate.runs import only_files

MAX_CASES = 30
MAX_OBSERVATIONS = 60
MAX_REPRODUCTIONS = 16
MAX_EDITS = 240
"""For all reproductions of a task together. A script takes a few milliseconds on each side."""
MAX_EDITS_OF_ONE = 60
MAX_OUTPUT_LINES = 60
"""Of both sides together."""
DRAWS = 3
"""One set of other inputs is for the problem statement, and the rest are held out."""
_TOKEN = re.compile(r"\\.|[^\W\d_]+|\d+|.", re.DOTALL)
_ADDRESS = re.compile(r"\b0x[0-9a-f]{8,}")
T = TypeVar("T")


class Reproduction(Value):
    """One assertion that fails at base and holds with the reference."""

    original: Example
    """It has the test's own inputs."""
    alike: tuple[Example, ...] = ()
    """With other inputs, and on both sides the same result apart from those. The first is the easiest to read."""
    similar: tuple[Example, ...] = ()
    """With other inputs, and on both sides a result of the same kind."""


class Reproductions(Value):
    found: tuple[Reproduction, ...] = ()
    unchanged: tuple[Example, ...] = ()
    """Scripts with other inputs, on which the base and the reference agree. Each ran only once."""
    not_run: str = ""
    """Why none was found."""


def reproduce(bed: TestBed, reference: Reference, validation: Validation, writer: ExampleScripts) -> Reproductions:
    tests = in_turn(by_function(validation.fail_to_pass))[:MAX_CASES]
    cases = bed.describe(only_files(validation.plan, bed.files_of(tests)), tests)
    observations = defaultdict[str, list[Observation]](list)
    for observation in writer.observations(reference, sorted(cases, key=lambda case: tests.index(case.test))):
        observations[observation.test].insert(0, observation)
    if not observations:
        return Reproductions(not_run="the failing tests cannot be written as scripts")
    sides = Sides(bed, validation)
    originals = _failing_assertions(sides, in_turn(observations.values())[:MAX_OBSERVATIONS])
    if not originals:
        return Reproductions(not_run="no script made from the failing tests shows a difference that can be printed")
    found = _with_other_inputs(sides, reference, writer, originals)
    return found if found.found else Reproductions(not_run="the results of the scripts differ from run to run")


class Sides:
    """Runs scripts at base and with the reference, and remembers the results."""

    def __init__(self, bed: TestBed, validation: Validation) -> None:
        self._bed = bed
        self._plan = validation.plan
        self.at_base: dict[Script, ScriptResult] = {}
        self.with_fix: dict[Script, ScriptResult] = {}

    def run(self, scripts: Iterable[Script], *, isolate: bool) -> None:
        new = [script for script in scripts if script not in self.with_fix]
        self.with_fix |= self._bed.run_scripts(self._bed.candidate.fix_patch, self._plan, new, isolate=isolate)
        self.at_base |= self._bed.run_scripts(
            "", self._plan, list(filter(self.with_fix.__contains__, new)), isolate=isolate
        )

    def example(self, test: str, script: Script, error: str) -> Example | None:
        """None unless it has a result on both sides. A solver need only raise the `error` that the test expects."""
        before, after = self.at_base.get(script), self.with_fix.get(script)
        if before is None or after is None or not _is_printable(before.output + after.output):
            return None
        if error in after.errors:
            after = after.model_copy(update={"errors": after.errors[after.errors.index(error) :]})
        before, after = (
            side.model_copy(update={"message": _ADDRESS.sub("0x...", side.message)}) for side in (before, after)
        )
        return Example(test=test, script=script, at_base=before, with_fix=after)

    def repeatable(self, examples: Sequence[Example]) -> dict[Example, Example]:
        """Those that give the same results in a process of their own, with another hash seed, time zone and clock.

        Each maps to itself without any error message that differs between the two runs.
        """
        scripts = [example.script for example in examples]
        patches = {"at_base": "", "with_fix": self._bed.candidate.fix_patch}
        steady = {example: example for example in examples}
        for side, patch in patches.items():
            results = self._bed.run_scripts(patch, self._plan, scripts, is_varied=True)
            for example, kept in list(steady.items()):
                first, second = getattr(example, side), results.get(example.script)
                if second is None or not second.meets(first):
                    del steady[example]
                elif _ADDRESS.sub("0x...", second.message) != first.message:
                    steady[example] = kept.model_copy(update={side: first.model_copy(update={"message": ""})})
        return steady


def _is_printable(output: str) -> bool:
    return output.count("\n") <= MAX_OUTPUT_LINES and not _ADDRESS.search(output)


def _failing_assertions(sides: Sides, observations: Sequence[Observation]) -> list[Example]:
    """For each assertion that fails at base, the first of its renderings that shows the difference."""
    renderings = [rendering for observation in observations for rendering in observation.renderings]
    sides.run(chain.from_iterable((rendering.assertion, rendering.script) for rendering in renderings), isolate=True)

    def reproduction(test: str, own: Sequence[Rendering]) -> Example | None:
        holds_at_base = False
        for rendering in own:
            assertion = sides.example(test, rendering.assertion, "")
            if assertion and not assertion.with_fix.errors:
                holds_at_base |= not assertion.shows_the_change
                example = sides.example(test, rendering.script, rendering.error)
                # If a shorter script shows nothing, an error in this one comes from one of the statements that it adds.
                if example and example.shows_the_change and assertion.shows_the_change:
                    return None if holds_at_base and example.at_base.errors else example
        return None

    found: dict[Script, Example] = {}
    for test, own in observations:
        example = reproduction(test, own)
        if example:
            found.setdefault(example.script, example.model_copy(update={"has_own_input": True}))
    examples = list(found.values())
    # Assertions that show something new come before further cases of the same.
    is_repeat = [any(are_alike(example, earlier) for earlier in examples[:n]) for n, example in enumerate(examples)]
    ranked = sorted(zip(is_repeat, examples, strict=True), key=lambda pair: pair[0])
    return [example for _, example in ranked[:MAX_REPRODUCTIONS]]


def _with_other_inputs(
    sides: Sides, reference: Reference, writer: ExampleScripts, originals: Sequence[Example]
) -> Reproductions:
    """Tries each edit alone, and then all those together that changed nothing else in the results."""
    own_inputs = {writer.edited(original.script, ()) for original in originals} | {o.script for o in originals}

    def examples(original: Example, scripts: Iterable[Script]) -> Iterator[Example]:
        error = "".join(original.with_fix.errors[:1])
        found = (sides.example(original.test, script, error) for script in scripts if script not in own_inputs)
        return (example for example in found if example and example.with_fix.errors[:1] == original.with_fix.errors[:1])

    most = min(MAX_EDITS_OF_ONE, MAX_EDITS // len(originals))
    edits = writer.input_edits(reference, [original.script for original in originals])
    singles = {
        original: {edit: writer.edited(original.script, [edit]) for edit in own[:most]}
        for original, own in zip(originals, edits, strict=True)
    }
    sides.run(chain.from_iterable(scripts.values() for scripts in singles.values()), isolate=False)

    def combined(original: Example) -> list[Script]:
        harmless = defaultdict[str, list[InputEdit]](list)
        for edit, script in singles[original].items():
            if edit.reach in ("placeholder", "respelling") and any(
                are_alike(found, original) for found in examples(original, [script])
            ):
                harmless[edit.site].append(edit)
        draws = [[edits[draw % len(edits)] for edits in harmless.values()] for draw in range(DRAWS)]
        # The first is for people to read, so it keeps the words that may mean something to them.
        draws[0] = [edit for edit in draws[0] if edit.reach == "placeholder"] or draws[0][-1:]
        return [writer.edited(original.script, edits, draw) for draw, edits in enumerate(draws)]

    together = {original: combined(original) for original in originals}
    sides.run(chain.from_iterable(together.values()), isolate=False)

    groups = {}
    for original in originals:
        scripts = [
            *together[original],
            *(script for edit, script in singles[original].items() if edit.reach != "other case"),
        ]
        varied = [found for found in examples(original, dict.fromkeys(scripts)) if found.shows_the_change]
        alike = [found for found in varied if are_alike(found, original)]
        similar = [found for found in varied if found not in alike and _is_of_the_same_kind(found, original)]
        groups[original] = alike[: DRAWS + 1], similar[:DRAWS]
    steady = sides.repeatable([*originals, *(found for pair in groups.values() for found in chain(*pair))])
    agreeing = [[found for found in examples(o, singles[o].values()) if not found.shows_the_change] for o in originals]
    return Reproductions(
        found=[
            Reproduction(
                original=steady[original],
                alike=[steady[found] for found in alike if found in steady],
                similar=[steady[found] for found in similar if found in steady],
            )
            for original, (alike, similar) in groups.items()
            if original in steady
        ],
        unchanged=in_turn(agreeing),
    )


def _is_of_the_same_kind(varied: Example, original: Example) -> bool:
    """A condition that held with the test's inputs must still hold, or the script is about something else."""
    is_condition = original.with_fix.output.strip().lower() in ("true", "false")
    has_same_truth = not is_condition or varied.with_fix.output == original.with_fix.output
    return has_same_truth and varied.at_base.errors[:1] == original.at_base.errors[:1]


def are_alike(one: Example, other: Example) -> bool:
    """Whether two scripts and their results differ only in numbers, and in words that differ in the scripts."""
    own, theirs = (set(_TOKEN.findall(example.script.code.lower())) for example in (one, other))
    changed = {token for token in own ^ theirs if token.isalpha()}

    def shape(text: str) -> list[str]:
        return [
            "0" if token.isdigit() else "a" if token.lower() in changed else token for token in _TOKEN.findall(text)
        ]

    def shapes(example: Example) -> list[object]:
        results = example.at_base, example.with_fix
        return [shape(example.script.code), *((shape(r.output), r.errors[:1], r.warnings) for r in results)]

    return shapes(one) == shapes(other)


def by_function(tests: Iterable[str]) -> list[list[str]]:
    cases = defaultdict(list)
    for test in tests:
        cases[function_of(test)].append(test)
    return list(cases.values())


def in_turn(groups: Iterable[Sequence[T]]) -> list[T]:
    """The first of each group, then the second of each, and so on."""
    return [item for row in zip_longest(*groups) for item in row if item is not None]
