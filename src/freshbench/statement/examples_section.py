"""The Examples section of a problem statement: scripts, each with its present and its expected result."""

from collections.abc import Iterator, Sequence

from freshbench.ecosystems.examples import DOES_NOT_END
from freshbench.ecosystems.runners import function_of
from freshbench.formats.markdown import fenced, inline_code
from freshbench.model.examples import Example, ScriptResult

MAX_CHARACTERS = 6000
ABOUT_THE_SCRIPTS = (
    "run from the root of the repository, do not give the expected results. "
    "Other inputs of the same kind must work too, and other behaviour must stay as it is."
)
_LONGEST_INLINE = 100


def example_text(example: Example) -> str:
    now, wanted = _result(example.at_base), _result(example.with_fix)
    return f"{fenced(example.script.code, 'python')}\n\nNow: {now}\n\nExpected: {wanted}"


def that_fit(examples: Sequence[Example]) -> list[Example]:
    """Shortest first. The shortest example of each test is chosen before the second of any."""
    by_length = sorted(examples, key=lambda example: len(example_text(example)))
    tests = [function_of(example.test) for example in by_length]
    turns = {example: tests[:place].count(tests[place]) for place, example in enumerate(by_length)}
    room, chosen = MAX_CHARACTERS, set()
    for example in sorted(by_length, key=turns.__getitem__):
        if len(example_text(example)) <= room:
            room -= len(example_text(example))
            chosen.add(example)
    return [example for example in by_length if example in chosen]


def examples_section(examples: Sequence[Example]) -> str:
    if not examples:
        return ""
    return "\n\n".join(["## Examples", f"These scripts, {ABOUT_THE_SCRIPTS}", *map(example_text, examples)])


def with_examples(text: str, examples: Sequence[Example]) -> str:
    """Adds a section for those that the text lacks."""
    section = examples_section([example for example in examples if example_text(example) not in text])
    return "\n\n".join(filter(None, [text, section]))


def without_examples(text: str, examples: Sequence[Example]) -> str:
    for example in examples:
        text = text.replace(example_text(example), "")
    return text


def _result(result: ScriptResult) -> str:
    if result == DOES_NOT_END:
        return "hangs, or takes far too long"
    *first, last = list(_events(result)) or ["runs without an error"]
    text = "".join(f"{part}and " if part.endswith("\n") else f"{part} and " for part in first) + last
    return text.rstrip("\n")


def _events(result: ScriptResult) -> Iterator[str]:
    if result.warnings:
        yield f"warns with {', '.join(map(inline_code, result.warnings))}"
    if result.output:
        yield "prints" + _quoted(result.output.removesuffix("\n"))
    if result.errors:
        yield f"raises{_quoted(': '.join(filter(None, [result.errors[0], result.message])))}"


def _quoted(text: str) -> str:
    is_short = text == text.strip() and text.isprintable() and 0 < len(text) <= _LONGEST_INLINE
    return f" {inline_code(text)}" if is_short else f"\n\n{fenced(text, 'text')}\n\n"
