"""The programming languages that freshbench can name, and the endings of their files."""

from collections import Counter
from collections.abc import Iterable, Sequence
from posixpath import splitext

from freshbench.model.errors import InputError

SUFFIXES = {
    "Python": ".py .pyi .pyx",
    "Go": ".go",
    "Rust": ".rs",
    "JavaScript": ".js .cjs .mjs .jsx .vue .svelte",
    "TypeScript": ".ts .cts .mts .tsx",
    "C": ".c .h",
    "C++": ".cc .cpp .cxx .hh .hpp .hxx",
    "C#": ".cs",
    "Clojure": ".clj .cljc .cljs",
    "Dart": ".dart",
    "Elixir": ".ex .exs",
    "Erlang": ".erl",
    "Fortran": ".f90",
    "Haskell": ".hs",
    "Java": ".java",
    "Julia": ".jl",
    "Kotlin": ".kt",
    "Lua": ".lua",
    "OCaml": ".ml",
    "Perl": ".pl .pm",
    "PHP": ".php",
    "R": ".R",
    "Ruby": ".rb",
    "Scala": ".scala",
    "Shell": ".sh .bash",
    "Swift": ".swift",
    "Zig": ".zig",
}
_BY_SUFFIX = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes.split()}
_OTHER_NAMES = {
    "py": "python",
    "golang": "go",
    "rs": "rust",
    **dict.fromkeys(("js", "node", "nodejs", "node.js"), "javascript"),
    "ts": "typescript",
    "cpp": "c++",
    "csharp": "c#",
    **dict.fromkeys(("sh", "bash"), "shell"),
}
_SHARE_AN_ECOSYSTEM = ("javascript", "typescript")
PYTHON = "python"
OTHER = "other"
"""The language of a task none of whose files has a known ending."""


def language_named(name: object) -> object:
    """The name as settings and listings spell it: in lower case, and in full."""
    if not isinstance(name, str):
        return name
    return _OTHER_NAMES.get(name.strip().lower(), name.strip().lower())


def language_of_file(path: str) -> str | None:
    return _BY_SUFFIX.get(splitext(path)[1])


def main_language(paths: Iterable[str]) -> str | None:
    """The language of most of these files, as `SUFFIXES` spells it."""
    counts = Counter(filter(None, map(language_of_file, paths)))
    return max(sorted(counts), key=counts.__getitem__, default=None)


def language_of_change(ecosystem: str | None, source: Sequence[str], tests: Sequence[str]) -> str:
    """The main language of the source, or else of the tests, in lower case.

    An ecosystem that is named after a language counts only its own files, so a Go fix to templates or to C is in Go.
    """
    own = str(language_named(ecosystem or OTHER))
    allowed = {name.lower() for name in SUFFIXES}
    if own in allowed:
        allowed = set(_SHARE_AN_ECOSYSTEM) if own in _SHARE_AN_ECOSYSTEM else {own}
    for paths in (source, tests):
        if found := main_language(path for path in paths if (language_of_file(path) or "").lower() in allowed):
            return found.lower()
    return own


def chosen_languages(given: Iterable[str], of_tasks: Iterable[str | None]) -> set[str]:
    """The languages that a user names. Each must be the language of some task, so that no misspelling goes unseen."""
    present = sorted(set(filter(None, of_tasks)))
    chosen = {str(language_named(name)) for name in given}
    if absent := sorted(chosen.difference(present)):
        remedy = f"Give --language one of: {', '.join(present[:50])}." if present else "Leave --language out."
        raise InputError(f"No task here is in the language {absent[0][:80]!r}.", remedy)
    return chosen
