"""The base tree, which a solver can read, and the files that a change edits."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from freshbench.formats.diffs import blocks
from freshbench.git import Entry, Repository
from freshbench.model.change import Candidate, Change
from freshbench.statement.syntax import Function, Module, is_docstring, parse

_LARGEST_FILE = 2 << 20
"""A larger file is data that no solver reads, so it gives nothing."""
_SPACE = b" \t\r\n"


@dataclass(frozen=True)
class Edited:
    path: str
    before: str
    after: str
    added: tuple[str, ...]
    removed: tuple[str, ...]

    @property
    def is_python(self) -> bool:
        return self.path.endswith((".py", ".pyi"))

    @cached_property
    def old(self) -> Module:
        return parse(self.before if self.is_python else "")

    @cached_property
    def new(self) -> Module:
        return parse(self.after if self.is_python else "")

    @cached_property
    def added_places(self) -> dict[int, str]:
        added = set(self.added)
        return {number: line for number, line in enumerate(self.after.split("\n"), 1) if line in added and line.strip()}

    @cached_property
    def added_code(self) -> list[str]:
        """Without comments and docstrings."""
        docstrings = (node for node in ast.walk(self.new.tree) if isinstance(node, ast.Expr) and is_docstring(node))
        prose = {number for node in docstrings for number in range(node.lineno, (node.end_lineno or 0) + 1)}
        code = {line for number, line in self.added_places.items() if number not in prose}
        lines = (re.sub(r"(?:^|\s)#(?:\s.*|$)", "", line).strip() for line in self.added if line in code)
        return [line for line in lines if line]

    @cached_property
    def added_work(self) -> list[str]:
        """Its added code, without the later lines of a signature."""
        functions = (node for node in ast.walk(self.new.tree) if isinstance(node, Function))
        heads = {number for node in functions for number in range(node.lineno + 1, node.body[0].lineno)}
        signature = {line.strip() for number, line in self.added_places.items() if number in heads}
        return [line for line in self.added_code if line not in signature]

    @property
    def added_comments(self) -> list[str]:
        return [line.strip() for line in self.added if line.lstrip().startswith("# ")]

    @property
    def unreadable(self) -> bool:
        """Whether some of what it adds is Python that we cannot parse."""
        old = set(self.before.split("\n"))
        return any(number in self.new.unread and line not in old for number, line in self.added_places.items())


class Trees:
    def __init__(self, repo: Repository, change: Change, candidate: Candidate) -> None:
        self._repo = repo
        self._base = {entry.path: entry for entry in repo.entries(change.base_commit)}
        self._fix = {entry.path: entry for entry in repo.entries(change.fix_commit)}
        self._lines: dict[tuple[str, bool], list[str]] = {}
        for block in blocks((candidate.fix_patch + candidate.test_patch).encode()):
            self._lines.setdefault((block.path, block.added), []).extend(block.text.decode().split("\n"))
        self.source = [self.file(path) for path in candidate.source_files]
        self.tests = [self.file(path) for path in candidate.test_files]
        modules = (path for path in self._fix if path.endswith(".py") and not candidate.layout.is_test(path))
        self.modules = {part for path in modules for part in path.removesuffix(".py").split("/")}
        """Every name that a module or package of the project may have."""

    def file(self, path: str) -> Edited:
        before, after = (self._text(tree.get(path)) for tree in (self._base, self._fix))
        added, removed = (tuple(self._lines.get((path, side), ())) for side in (True, False))
        if before != after and not (added or removed):  # it is not UTF-8, so its patch is binary
            old = set(before.split("\n"))
            added = tuple(line for line in after.split("\n") if line not in old)
        return Edited(path, before, after, added, removed)

    def module_name(self, path: str) -> str:
        """As an import would give it."""
        *folders, name = re.sub(r"\.pyi?$", "", path).split("/")
        packages = (n for n in range(len(folders)) if "/".join([*folders[: n + 1], "__init__.py"]) in self._fix)
        parts = [*folders[next(packages, int(folders[:1] in (["src"], ["lib"]))) :], name]
        return ".".join(parts).removesuffix(".__init__")

    def is_new(self, file: Edited) -> bool:
        return file.path not in self._base

    def base_has(self, word: str) -> bool:
        """As a whole word, in any file or path."""
        wanted = re.escape(word.encode(errors="replace"))
        # With the literal first, `re` can skip through the text.
        return re.search(rb"%s(?<!\w%s)(?!\w)" % (wanted, wanted), self._base_text) is not None

    def base_has_text(self, text: str) -> bool:
        """However it is spaced or wrapped."""
        return text.encode(errors="replace").translate(None, _SPACE) in self._squeezed

    @cached_property
    def _base_text(self) -> bytes:
        files = (content for _, content in self._repo.blobs({entry.oid for entry in self._base.values()}))
        texts = [content for content in files if content and len(content) <= _LARGEST_FILE and b"\0" not in content]
        return b"\n\0\n".join([*texts, *(path.encode(errors="replace") for path in self._base)])

    @cached_property
    def _squeezed(self) -> bytes:
        return self._base_text.translate(None, _SPACE)

    def _text(self, entry: Entry | None) -> str:
        contents = [content or b"" for _, content in self._repo.blobs([entry.oid])] if entry else [b""]
        return "" if b"\0" in contents[0] else contents[0].decode(errors="replace")
