"""The section that gives a solver what the hidden tests need and nothing else tells."""

import re
from collections.abc import Iterator, Sequence

from freshbench.model.statement import Need
from freshbench.statement.hidden import Hidden
from freshbench.statement.literals import needed_calls, needed_errors, needed_literals
from freshbench.statement.names import needed_names
from freshbench.statement.trees import Trees
from freshbench.statement.wording import has_word

HEADING = "## Interface"
MOST_VALUES = 8
"""A longer list of keywords or translations is the fix itself."""
_NOT_CODE = re.compile(r""""(?:[^"\\\n]|\\.)*"|//.*|(?:^|\s)#\s.*|^\s*/?\*[*\s].*""", re.MULTILINE)
_LISTS = {
    ("name", "parameter"): "The tests use these names:",
    ("exception",): "The tests expect these errors or warnings:",
    ("message",): "The tests expect these exact texts (a placeholder such as `{name}` stands for a value):",
    ("value",): "The tests expect these values to be known:",
}


def find_needs(trees: Trees, hidden: Hidden) -> list[Need]:
    found: dict[str, Need] = {}
    for need in needed_names(trees, hidden):
        found.setdefault(need.text, need)
    named = {part for need in found.values() for text in (need.text, *need.words) for part in text.split(".")}
    for find in (needed_errors, needed_literals, needed_calls):
        for need in find(trees, hidden):
            if need.kind not in ("value", "exception") or need.text not in named:
                found.setdefault(need.text, need)
    for need in _new_words(trees):
        found.setdefault(need.text, need)
    return list(found.values())


def _new_words(trees: Trees) -> Iterator[Need]:
    """In a language that we cannot parse: the words of code that the fix and the tests add, and the base lacks."""
    if any(file.is_python for file in trees.tests):
        return
    added = "\n".join(line for file in trees.source if not file.is_python for line in file.added)
    used = "\n".join(line for file in trees.tests for line in file.added)
    in_code = (set(re.findall(r"[^\W\d]\w{2,}", _NOT_CODE.sub(" ", text))) for text in (added, used))
    for word in sorted(set.intersection(*in_code)):
        if not trees.base_has(word):
            yield Need(kind="name", text=word, words=(word,), line=f"`{word}`")


def disclose(body: str, needs: Sequence[Need]) -> tuple[str, tuple[Need, ...]]:
    """The statement with its Interface section, if it needs one, and where each need is then given."""
    unstated = [need for need in needs if not all(_gives(body, word, need) for word in need.words)]
    too_many = sum(need.kind == "value" for need in unstated) > MOST_VALUES
    listed = [need for need in unstated if need.line and not (too_many and need.kind == "value")]
    sections = [
        "\n".join([title, "", *lines])
        for kinds, title in _LISTS.items()
        if (lines := [f"- {need.line}" for need in listed if need.kind in kinds])
    ]
    places = ["interface" if need in listed else "nothing" if need in unstated else "statement" for need in needs]
    given = tuple(need.model_copy(update={"given_by": place}) for need, place in zip(needs, places, strict=True))
    heading = [] if HEADING in body.split("\n") else [HEADING]
    return "\n\n".join([body, *heading, *sections]).strip("\n") if sections else body, given


def without_interface(statement: str, needs: Sequence[Need]) -> str:
    """Only the lines that we wrote go; those that a writer added stay."""
    body, found, rest = f"\n\n{statement}".rpartition(f"\n\n{HEADING}\n\n")
    if not found or set(_LISTS.values()).isdisjoint(rest.split("\n")):
        return statement
    ours = {*_LISTS.values(), *(f"- {need.line}" for need in needs)}
    theirs = re.sub(r"\n{3,}", "\n\n", "\n".join(line for line in rest.split("\n") if line not in ours)).strip("\n")
    return (body + found + theirs if theirs else body).strip("\n")


def _gives(body: str, word: str, need: Need) -> bool:
    """An ordinary word gives a name only where it is written as code."""
    if need.kind != "message" and re.fullmatch(r"[a-z]+", word):
        return re.search(rf"[`'\".]{word}\b|\b{word}[=(`]|\w\([^()\n]*\b{word}\b", body) is not None
    return has_word(body, word)
