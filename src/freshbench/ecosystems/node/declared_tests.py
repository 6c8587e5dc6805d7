"""Finds the call that declares a test, such as `it("adds", () => {...})`, from the id of the test."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from freshbench.ecosystems.syntax.parsing import Source, descendants, parse

if TYPE_CHECKING:
    from tree_sitter import Node

FUNCTIONS = ("arrow_function", "function_expression")
MAX_TITLE = 200
"""As in graders/grading/reporters/events.cjs."""
_SUITE = re.compile(r"(?:(?:test\.)?(?:[fx]?describe|context|suite))\b(?!\.(?:before|after))")
_TEST = re.compile(r"(?:[fx]?it|test|tape|specify)\b(?!\.(?:before|after|extend|onF|mock))")
_PLACEHOLDER = re.compile(r"%[sdifjop#$]|\$[\w.#]+")
_ANY = "\0"


class DeclaredTest(NamedTuple):
    source: Source
    call: "Node"
    function: "Node"
    pattern: str
    """Matches its names."""
    known_characters: int
    """How much of its name is written out."""

    @property
    def callee(self) -> str:
        return self.source.field(self.call, "function")

    @property
    def is_table(self) -> bool:
        return re.search(r"\.(?:each|for)\b", self.callee) is not None

    @property
    def parameters(self) -> list[str]:
        return parameters_of(self.source, self.function)


def parameters_of(source: Source, function: "Node") -> list[str]:
    listed = function.child_by_field_name("parameters")
    nodes = listed.named_children if listed else [function.child_by_field_name("parameter")]
    names = (source.field(node, "pattern") or source.text_of(node) for node in nodes if node and node.type != "comment")
    return [name for name in names if name != "this"]


def top_level_name(test: str) -> str:
    """Without the file, and without the names of subtests."""
    return test.partition("::")[2].partition(" >> ")[0]


def find_declaration(test: str, text: str) -> DeclaredTest | None:
    """That of the test, or of the test that starts it. Of several that fit, the one that spells out most counts."""
    name, declared = top_level_name(test), declared_tests(test.partition("::")[0], text)
    numbered = re.fullmatch(r"(.*) #(\d+)", name, re.DOTALL)
    readings = [(name, 1), *([(numbered[1], int(numbered[2]))] if numbered else [])]
    found = []
    for plain, number in readings:
        fitting = [each for each in declared if re.fullmatch(each.pattern, plain, re.DOTALL)]
        most = max((each.known_characters for each in fitting), default=0)
        best = [each for each in fitting if each.known_characters == most]
        found += best[min(number, len(best)) - 1 :][:1]
    return max(found, key=lambda each: each.known_characters, default=None)


@lru_cache(maxsize=16)
def declared_tests(path: str, text: str) -> list[DeclaredTest]:
    source = parse(path, text)
    return list(_tests_below(source, source.root, [])) if source else []


def _tests_below(source: Source, top: "Node", suites: list[str]) -> Iterator[DeclaredTest]:
    end_of_last = 0
    for call in descendants(top):
        arguments = call.child_by_field_name("arguments") if call.type == "call_expression" else None
        function = (
            next((node for node in arguments.named_children if node.type in FUNCTIONS), None) if arguments else None
        )
        if not (arguments and function) or call.start_byte < end_of_last or arguments.named_children[0] == function:
            continue
        callee = source.field(call, "function")
        titles = [*suites, _title(source, arguments.named_children[0], callee)]
        if _SUITE.match(callee):
            yield from _tests_below(source, function, titles)
        elif _TEST.match(callee):
            name = re.sub(f"{_ANY}+", _ANY, " > ".join(titles))
            # A function that declares tests may be called from within further suites.
            *pieces, last = map(re.escape, name.split(_ANY))
            pattern = "(?:.* > )?" + "".join(f"(?>.*?{piece})" if at else piece for at, piece in enumerate(pieces))
            pattern += f".*{last}" if pieces else last
            yield DeclaredTest(source, call, function, pattern, len(name.replace(_ANY, "")))
        else:
            continue
        end_of_last = call.end_byte


def _title(source: Source, node: "Node", callee: str) -> str:
    """What is computed, and what a reporter writes in another way, is left open."""
    if node.type == "binary_expression" and source.field(node, "operator") == "+" and node.descendant_count < 100:
        return "".join(_title(source, part, callee) for part in node.named_children)
    if node.type not in ("string", "template_string"):
        return _ANY

    def written(part: "Node") -> str:
        text = source.text_of(part)
        if part.type == "escape_sequence" and text[1] in "'\"`\\":
            return text[1]
        return text if part.type == "string_fragment" else _ANY

    title = re.sub(r">{2,}|[\x01-\x1f]+", _ANY, "".join(map(written, node.named_children)))
    title = _PLACEHOLDER.sub(_ANY, title).replace("%%", "%") if re.search(r"\.(?:each|for)\b", callee) else title
    title = title if len(title) < MAX_TITLE // 2 else title[: MAX_TITLE // 2] + _ANY
    return title.replace("[", r"\u005b")
