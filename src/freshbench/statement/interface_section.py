"""The Interface section lists what the hidden tests need and the rest of the problem statement does not give."""

import re
from collections.abc import Sequence

from freshbench.formats.keywords import has_word
from freshbench.model.statement import Need

_HEADING = "## Interface"
_MOST_VALUES = 8
"""A longer list of keywords or translations is the fix itself."""
_LISTS = {
    ("name", "parameter"): "The tests use these names:",
    ("exception",): "The tests expect these errors or warnings:",
    ("message",): "The tests expect these exact texts (a placeholder such as `{name}` stands for a value):",
    ("value",): "The tests expect these values to be known:",
    ("constant",): "The tests depend on these values:",
    ("file",): "The tests need these new files:",
}


def with_interface(body: str, needs: Sequence[Need]) -> tuple[str, tuple[Need, ...]]:
    """Returns the statement with an Interface section if it needs one, and the needs with `given_by` set."""
    unstated = [need for need in needs if not all(_gives(body, word, need) for word in need.words)]
    listed = [need for need in unstated if need.line]
    if sum(need.kind == "value" for need in unstated) > _MOST_VALUES:
        listed = [need for need in listed if need.kind != "value"]
    places = dict.fromkeys(unstated, "nothing") | dict.fromkeys(listed, "interface")
    given = tuple(need.model_copy(update={"given_by": places.get(need, "statement")}) for need in needs)
    sections = []
    for kinds, title in _LISTS.items():
        lines = [f"- {need.line}" for need in listed if need.kind in kinds]
        if lines:
            sections.append("\n".join([title, "", *lines]))
    if not sections:
        return body, given
    if _HEADING not in body.split("\n"):
        sections.insert(0, _HEADING)
    return "\n\n".join([body, *sections]).strip("\n"), given


def without_interface(statement: str, needs: Sequence[Need]) -> str:
    """Removes the generated lines of the Interface section, and keeps any lines that a writer added to it."""
    body, found, rest = f"\n\n{statement}".rpartition(f"\n\n{_HEADING}\n\n")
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
