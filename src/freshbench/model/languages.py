"""The programming languages that freshbench can name, and the endings of their files."""

from collections import Counter
from collections.abc import Iterable
from posixpath import splitext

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
}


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
