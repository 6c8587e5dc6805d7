"""Runs git on one repository, without the user's configuration, and reads its trees, blobs and diffs."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from git.cmd import Git

from freshbench.formats.diffs import file_sections
from freshbench.model.errors import InfrastructureError, refuse_if_disk_was_full

# Without this GitPython raises on import when git is missing, before we can say what to install.
os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")


# These name a repository. Git sets them when it runs a hook, and that hook may call freshbench.
LOCATION_VARIABLES: dict[str, str | None] = dict.fromkeys(
    [
        *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_NAMESPACE"),
        *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"),
    ]
)
# Results must not depend on the user's configuration or environment.
_NEUTRAL: dict[str, str | None] = {
    **LOCATION_VARIABLES,
    **dict.fromkeys(["GIT_CONFIG_PARAMETERS", "GIT_EXTERNAL_DIFF", "GIT_DIFF_OPTS", "GIT_SHALLOW_FILE"]),
    # A repository's own settings could name a program for git to run.
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "core.fsmonitor",
    "GIT_CONFIG_VALUE_0": "false",
    "GIT_CONFIG_KEY_1": "core.hooksPath",
    "GIT_CONFIG_VALUE_1": os.devnull,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "XDG_CONFIG_HOME": os.devnull,
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": f"{os.devnull}/none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    # We write the refs of a mirror as files, which a repository in the reftable format ignores.
    "GIT_DEFAULT_REF_FORMAT": "files",
}
ABSENT = "000000"
SUBMODULE = "160000"

Span = tuple[str, str]
"""A base commit (empty for none) and a later commit."""


class GitError(InfrastructureError):
    """A git command failed."""


class TreeEntry(NamedTuple):
    """A file, symbolic link (mode 120000) or submodule (mode 160000) in a tree."""

    mode: str
    oid: str
    path: str


class FileEdit(NamedTuple):
    """How one path differs between two trees. A side that lacks the path has the mode `ABSENT`."""

    old_mode: str
    new_mode: str
    old_oid: str
    new_oid: str
    path: str

    @property
    def blobs(self) -> list[str]:
        sides = ((self.old_mode, self.old_oid), (self.new_mode, self.new_oid))
        return [oid for mode, oid in sides if mode not in (ABSENT, SUBMODULE)]


def input_lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()


def _start(args: Iterable[str], env: Mapping[str, str | None], stdin: bytes, **options: Any) -> Any:
    """Start git. GitPython can set a variable but not remove one, so env(1) removes the variables that are None."""
    if shutil.which("git") is None:
        raise InfrastructureError("git is not installed.", "Install it: apt-get install git")
    unset = [f"--unset={name}" for name, value in env.items() if value is None and name in os.environ]
    with tempfile.TemporaryFile() as source:
        source.write(stdin)
        source.seek(0)
        return Git(os.sep).execute(
            ["env", *unset, "git", *args] if unset else ["git", *args],
            env={name: value for name, value in env.items() if value is not None},
            istream=source,
            **options,
        )


def run_git(*args: str, env: Mapping[str, str | None], stdin: bytes = b"") -> bytes:
    """Run git in a process of its own and return its output untouched."""
    untouched = {"stdout_as_string": False, "strip_newline_in_stdout": False}
    status, output, errors = _start(args, env, stdin, with_extended_output=True, with_exceptions=False, **untouched)
    # A signal must not raise GitError, which callers take for an answer such as "there is no such file".
    if status < 0:
        raise InfrastructureError(f"git was ended by signal {-status}.", "Run the command again to go on.")
    if status != 0:
        refuse_if_disk_was_full(errors)
        raise GitError(errors.strip().encode(errors="replace").decode() or f"git exited with {status}")
    return bytes(output)


@dataclass(frozen=True)
class Repository:
    """A git directory. Threads can share it, because unlike GitPython's `Repo` it keeps no helper process."""

    git_dir: Path

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        return run_git(*args, stdin=stdin, env=self._env(env))

    def text(self, *args: str, stdin: bytes = b"") -> str:
        return self.run(*args, stdin=stdin).decode(errors="replace").strip()

    def commit(self, name: str) -> str | None:
        """The full id of the commit that `name` means, if there is exactly one."""
        try:
            return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        except GitError:
            return None

    def ancestors_among(self, commit: str, commits: Collection[str]) -> list[str]:
        """Nearest first. A commit counts as its own ancestor."""
        return [found for found in self.text("rev-list", commit).split() if found in commits] if commits else []

    def is_shallow(self) -> bool:
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    def entries(self, commit: str, *, recursive: bool = True) -> list[TreeEntry]:
        """Every file of the commit's tree. In a path, bytes that are not UTF-8 become surrogate escapes."""
        output = self.run("ls-tree", *(["-r"] if recursive else []), "-z", commit)
        entries = []
        for row in output.decode(errors="surrogateescape").split("\0")[:-1]:
            head, _, path = row.partition("\t")
            mode, _, oid = head.split()
            entries.append(TreeEntry(mode, oid, path))
        return entries

    def blobs(self, oids: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
        """Stream the objects in the given order. The content is None for an object that the clone lacks."""
        wanted = list(oids)
        process = _start(["cat-file", "--batch", "--buffer"], self._env(), input_lines(wanted), as_process=True)
        with process.proc as child:
            for oid in wanted:
                header = child.stdout.readline().split()
                if header[-1:] == [b"missing"]:
                    yield oid, None
                    continue
                content = child.stdout.read(int(header[2])) if header else b""
                if child.stdout.read(1) != b"\n":
                    cause = child.stderr.read().decode(errors="replace").strip()
                    raise GitError(f"Cannot read object {oid}: {cause}", "Clone the repository again.")
                yield oid, content

    def read(self, commit: str, path: str) -> bytes | None:
        """A file's content, or None where the commit has no such file."""
        try:
            return self.run("cat-file", "blob", f"{commit}:{path}")
        except GitError:
            return None

    def store(self, content: bytes) -> str:
        """Writes a blob that no ref leads to, and returns its id."""
        return self.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)

    def settings(self, commit: str, path: str) -> dict[str, str]:
        """The keys of a file in git's configuration format. There are none if it is missing or malformed."""
        try:
            output = self.run("config", "--no-includes", "--blob", f"{commit}:{path}", "--list", "-z")
        except GitError:
            return {}
        return dict(row.partition("\n")[::2] for row in output.decode(errors="surrogateescape").split("\0")[:-1])

    def _env(self, extra: Mapping[str, str] | None = None) -> dict[str, str | None]:
        return {**_NEUTRAL, "GIT_DIR": str(self.git_dir.absolute()), **(extra or {})}


@dataclass(frozen=True)
class WatchedRepository(Repository):
    """Remembers the blobs that were asked for and that the clone lacks."""

    missing_blobs: set[str] = field(default_factory=set, compare=False)

    def blobs(self, oids: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
        for oid, content in super().blobs(oids):
            if content is None:
                self.missing_blobs.add(oid)
            yield oid, content


def read_edits(repo: Repository, spans: Iterable[Span]) -> dict[Span, list[FileEdit]]:
    """The edits of many spans, from one call. Only trees are read, so a missing blob does no harm."""
    edits: dict[Span, list[FileEdit]] = {span: [] for span in spans}
    if not edits:
        return edits
    output = repo.run(
        *("diff-tree", "--stdin", "--always", "--root", "-r", "-z", "--raw", "--no-renames"),
        "--ignore-submodules=none",
        stdin=input_lines(f"{commit} {base}".strip() for base, commit in edits),
    )
    fields = iter(output.decode(errors="surrogateescape").split("\0")[:-1])
    lists = iter(edits.values())
    current: list[FileEdit] = []
    for head in fields:
        if head.startswith(":"):
            old_mode, new_mode, old_oid, new_oid, _ = head[1:].split()
            current.append(FileEdit(old_mode, new_mode, old_oid, new_oid, next(fields)))
        else:
            current = next(lists)
    return edits


def blob_sizes(repo: Repository, oids: Iterable[str]) -> dict[str, int]:
    """The size of each object in bytes. An object that the clone lacks is left out."""
    output = repo.text("cat-file", "--batch-check", stdin=input_lines(oids))
    return {row[0]: int(row[2]) for row in map(str.split, output.splitlines()) if len(row) == 3}


def renames(repo: Repository, span: Span) -> dict[str, str]:
    """The old path of each renamed file, by its new path."""
    options = "-r", "-z", "--name-status", "--find-renames", "--diff-filter=R", "--end-of-options"
    fields = repo.run("diff-tree", *options, *span).decode(errors="surrogateescape").split("\0")
    return dict(zip(fields[2::3], fields[1::3], strict=True))


def file_patches(
    repo: Repository, span: Span, *, renames: bool, binary: bool = False, context: int = 3
) -> dict[tuple[str, ...], bytes]:
    """The patch of each file, under its path or the two paths of its rename.

    No path is passed to git, so no path can be read as an option.
    `binary` writes every file in git's binary form, and not only those that git takes for binary.
    """
    output = repo.run(
        *(("-c", "diff.default.binary=true") if binary else ()),
        *("-c", "core.quotePath=true", "diff-tree", "-r", "-z", "--raw", "--patch", "--binary", "--abbrev=7"),
        *("--no-ext-diff", "--no-textconv", "--ignore-submodules=none", f"--unified={context}"),
        *("--find-renames" if renames else "--no-renames", *span),
        # A repository's attributes could override the form that is asked for.
        env={"GIT_ATTR_SOURCE": _empty_tree(span[1])},
    )
    listing, _, patch = output.partition(b"\0\0")
    fields = iter(listing.decode(errors="surrogateescape").split("\0") if listing else ())
    names = [tuple(next(fields) for _ in range(2 if "R" in head else 1)) for head in fields]
    # A file that becomes a symbolic link has two sections with the same first line.
    by_header = groupby(file_sections(patch), lambda section: section[: section.index(b"\n")])
    files = [b"".join(sections) for _, sections in by_header]
    return dict(zip(names, files, strict=True))


def _empty_tree(like: str) -> str:
    """The id of the empty tree, which git knows without storing it. `like` is any id from the same repository."""
    return hashlib.new("sha1" if len(like) == 40 else "sha256", b"tree 0\0").hexdigest()


def patches_give(repo: Repository, base: str, patches: Iterable[str], commit: str | None = None) -> bool:
    """Apply `patches` in turn to `base` in a private index, and say whether the result is the tree of `commit`.

    Raises GitError if a patch does not apply. Without a `commit`, nothing else is checked.
    """
    with patched_index(repo, base, patches) as env:
        return commit is None or not repo.run(
            "diff-index", "--cached", "--raw", "--ignore-submodules=none", commit, "--", env=env
        )


def patched_tree(repo: Repository, base: str, patches: Iterable[str] = (), files: Iterable[TreeEntry] = ()) -> str:
    """Stores the tree of `patched_index`, and returns its id."""
    with patched_index(repo, base, patches, files) as env:
        return repo.run("write-tree", "--missing-ok", env=env).decode().strip()


@contextmanager
def patched_index(
    repo: Repository, base: str, patches: Iterable[str], files: Iterable[TreeEntry] = ()
) -> Iterator[dict[str, str]]:
    """The variables for a private index that holds `base` with the patches and then the files. `ABSENT` removes one."""
    with tempfile.TemporaryDirectory(prefix="freshbench-index-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        repo.run("read-tree", base, env=env)
        for patch in filter(None, patches):
            repo.run("apply", "--cached", "--whitespace=nowarn", stdin=patch.encode(), env=env)
        if rows := "".join(f"{mode} {oid}\t{path}\0" for mode, oid, path in files):
            repo.run("update-index", "-z", "--index-info", stdin=rows.encode(), env=env)
        yield env
