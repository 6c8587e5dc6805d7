"""The `InterfaceAnalyzer` of a project in any language. Source files that have no grammar go to Python's."""

import copy
import re
from collections.abc import Iterator, Sequence

from freshbench.ecosystems.interface import ChangeTrees, InterfaceAnalysis
from freshbench.ecosystems.literals import StringVersions, needed_literals
from freshbench.ecosystems.python.interface import PythonInterfaceAnalyzer
from freshbench.ecosystems.syntax.definitions import COMMENT_MARKS, Definition
from freshbench.ecosystems.syntax.parsing import grammar_of
from freshbench.ecosystems.syntax.tokens import is_name, line_of
from freshbench.ecosystems.syntax.usage import HiddenTests, ParsedFile, parsed_files
from freshbench.formats.fix_lines import FixCode
from freshbench.formats.markdown import inline_code
from freshbench.model.statement import Need

_STOCK_WORDS = frozenset(
    [
        "if",
        "else",
        "return",
        "break",
        "continue",
        "default",
        "try",
        "catch",
        "finally",
        "err",
        "error",
        "e",
        "nil",
        "null",
        "undefined",
        "true",
        "false",
        "ok",
        "Ok",
        "Err",
        "None",
        "Some",
        "self",
        "this",
    ]
)
"""A line with no other words, such as `} else {` or `return nil, err`, is in any example and gives no fix away."""


class SyntaxInterfaceAnalyzer:
    def fix_code(self, trees: ChangeTrees) -> FixCode:
        return _with_lines_of(parsed_files(trees.source), PythonInterfaceAnalyzer().fix_code(_unparsed(trees)))

    def analyze(self, trees: ChangeTrees, fail_to_pass: Sequence[str]) -> InterfaceAnalysis:
        """Every changed test file counts, and not only `fail_to_pass`, because a package's tests compile together."""
        rest = PythonInterfaceAnalyzer().analyze(_unparsed(trees), fail_to_pass)
        source = parsed_files(trees.source)
        hidden = HiddenTests(trees)
        needs = {need.text: need for need in [*rest.needs, *_needs(source, hidden, trees)]}
        return InterfaceAnalysis(
            fix=_with_lines_of(source, rest.fix),
            needs=list(needs.values()),
            test_text=rest.test_text,
            used_names=rest.used_names | hidden.added_names,
            docstrings=rest.docstrings | dict(_new_documentation(source, hidden)),
            new_test_names=rest.new_test_names | hidden.new_tests(fail_to_pass),
            unparsed_files=[*rest.unparsed_files, *(file.path for file in source if file.adds_unparsed_code)],
        )


def _unparsed(trees: ChangeTrees) -> ChangeTrees:
    rest = copy.copy(trees)
    rest.source = [file for file in trees.source if not grammar_of(file.path)]
    return rest


def _with_lines_of(files: Sequence[ParsedFile], fix: FixCode) -> FixCode:
    for file in files:
        public = (found for found in file.definitions if line_of(found.node) in file.lines and not found.is_private)
        declarations = {line_of(leaf) for found in public if _has_own_lines(found) for leaf in found.head}
        after = file.versions.after.split("\n")
        code = {after[number - 1]: line for number, line in file.added_code().items()}
        logic = [line for number, line in file.added_code(imports=False).items() if number not in declarations]
        logic = [line for line in logic if not _STOCK_WORDS.issuperset(re.findall(r"\w+", line))]
        # Without their marks, the lines of a doc comment can be told to be new, as those of a docstring can.
        fix.removed.extend(COMMENT_MARKS.sub("", line) for line in file.versions.removed)
        fix.added.extend(COMMENT_MARKS.sub("", line) for line in file.versions.added)
        # An old line that equals an added one, such as a closing brace, must not make the fix look larger.
        fix.code.extend(code[line] for line in file.versions.added if line in code)
        fix.logic.extend(logic)
        fix.logic_and_comments.extend([*logic, *file.added_remarks])
    return fix


def _has_own_lines(found: Definition) -> bool:
    """Whether the lines of a declaration hold no code of its body or its value."""
    if found.kind in ("constant", "variable", "property"):
        return False
    return found.kind not in ("function", "method") or found.node.end_point[0] > found.head[-1].end_point[0]


def _new_documentation(source: Sequence[ParsedFile], hidden: HiddenTests) -> Iterator[tuple[str, str]]:
    """Sibling comments often share lines, so an old comment could pass for new if it were judged by its lines."""
    for file in source:
        old = {found.documentation for found in file.old_definitions}
        for found in file.definitions:
            if found.name in hidden.added_names and not found.is_private and found.documentation not in {"", *old}:
                yield _full_name(found), found.documentation


def _needs(source: Sequence[ParsedFile], hidden: HiddenTests, trees: ChangeTrees) -> Iterator[Need]:
    names = [*_needed_definitions(source, hidden, trees)]
    named = {word for need in names for word in need.words}
    names += [need for file in source for need in _needed_properties(file, hidden, trees) if need.text not in named]
    named |= {need.text for need in names}
    yield from names
    for file in source:
        if file.versions.is_new and not file.types.is_static and hidden.imports(file.path):
            yield Need(kind="name", text=file.path, words=(file.path,), line=f"`{file.path}`: a new module")
    strings = [StringVersions(file.strings(new=False), file.strings(new=True)) for file in source]
    old_names = {name for file in source for name in file.old_names}
    code = "\n".join(line for file in source for line in file.added_code().values())
    for need in needed_literals(trees, strings, hidden.literals, old_names, code):
        if need.kind != "value" or need.text not in named:
            yield need


def _needed_definitions(source: Sequence[ParsedFile], hidden: HiddenTests, trees: ChangeTrees) -> Iterator[Need]:
    # A definition that only moves between the changed files of a module is not new.
    old: dict[tuple[str, tuple[str, str, bool]], list[Definition]] = {}
    for file in source:
        for found in file.old_definitions:
            old.setdefault((file.module, found.key), []).append(found)
    new = []
    for file in source:
        for found in file.definitions:
            before = old.get((file.module, found.key))
            if before is None:
                new.append((file, found))
            elif _is_used_as_changed(file, found, before, hidden):
                yield _need(file, found, "changed")
    new_types = {found.name for _, found in new if not found.owner}
    needed = [pair for pair in new if _is_used(*pair, hidden, trees, new_types)]
    # A declaration is of no use without the new types that it names. The list grows while it is read.
    for _, found in needed:
        types = {found.source.text_of(leaf) for leaf in found.head if is_name(leaf) and leaf.type != "identifier"}
        types.add(found.owner)
        needed += [pair for pair in new if not pair[1].owner and pair[1].name in types and pair not in needed]
    for file, found in sorted(needed, key=new.index):
        yield _need(file, found, "new")


def _is_used(file: ParsedFile, found: Definition, hidden: HiddenTests, trees: ChangeTrees, new_types: set[str]) -> bool:
    if found.kind == "implementation":  # A test uses a trait through operators and macros, without naming it.
        return found.owner in hidden.added_names
    if found.name not in hidden.names or found.name == "exports":
        return found.name == "constructor" and found.owner in new_types & hidden.added_names
    if not found.owner and found.is_private and not hidden.can_see_private_names_of(file):
        return found.name in hidden.added_names and any(o.name == found.name for o in file.exports)
    if found.owner and found.name not in hidden.members:
        # A pattern or a literal may name a field on its own, and a variant may be imported.
        is_named = {found.owner, found.name} <= hidden.added_names
        return is_named and found.kind != "method" and (found.owner in new_types or found.kind == "variant")
    if not trees.base_has_word(found.name):
        return True
    if found.name not in hidden.added_names:
        return False
    if not found.owner:
        return not (found.is_private and found.name in hidden.own_names)
    # A test that reads a member of this name may read it of another type.
    if found.is_dictated and found.kind == "method" and trees.base_has_text(f".{found.name}("):
        return False
    is_hidden_away = found.is_private or (found.owner in new_types and found.owner[:1].islower())
    return found.owner in hidden.names or not (is_hidden_away and trees.base_has_text(f".{found.name}"))


def _is_used_as_changed(file: ParsedFile, found: Definition, before: Sequence[Definition], hidden: HiddenTests) -> bool:
    if found.name not in hidden.added_names or found.kind == "macro":
        return False
    if any(found.shape == old.shape for old in before):
        return False
    if found.is_private and not hidden.can_see_private_names_of(file):
        return False
    if file.types.is_static or before[0].is_private != found.is_private:
        return not found.owner or found.name in hidden.members
    # Without static types, a test needs a new parameter only if it passes an argument for it.
    count = max(old.parameters.named_child_count if old.parameters else 0 for old in before)
    return found.parameters is not None and hidden.most_arguments[found.name] > count


def _need(file: ParsedFile, found: Definition, state: str) -> Need:
    declaration = found.declaration
    owner = f" of `{found.owner}`" if found.owner and found.kind != "implementation" else ""
    place = f"`{file.module}`"
    if file.types.folder_is_module:
        place = f"the package in `{file.module}/`" if file.module else "the root package"
    line = f"{inline_code(declaration)}: a {state} {found.kind}{owner} in {place}"
    text = f"{file.module}:{_full_name(found)}".lstrip(":")
    return Need(kind="name" if state == "new" else "parameter", text=text, words=(declaration, found.name), line=line)


def _needed_properties(file: ParsedFile, hidden: HiddenTests, trees: ChangeTrees) -> Iterator[Need]:
    """Options and properties that nothing declares: the fix reads or sets them, and so do the tests."""
    if file.types.is_static:
        return
    for name in sorted(file.added_properties & hidden.members & hidden.added_names):
        is_new_option = name in hidden.keys and name not in file.old_names and not trees.base_has_text(f".{name}")
        if is_new_option or not trees.base_has_word(name):
            noun = "option or property" if name in hidden.keys else "property"
            yield Need(kind="name", text=name, words=(name,), line=f"`{name}`: a new {noun}")


def _full_name(found: Definition) -> str:
    return ".".join(filter(None, [found.owner, found.name]))
