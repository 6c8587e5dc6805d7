"""Real patches to screen: one Python file from each of many commits."""

import random
import re
from pathlib import Path
from typing import NamedTuple

from freshbench.git import Repository
from freshbench.git.source import locate
from freshbench.screen.corpus.material import Base, Material, of_patches
from freshbench.screen.edits import read_edits
from freshbench.screen.ngrams.views import Edit

LEAST_TOKENS, MOST_LINES = 25, 400
_NOT_CODE = re.compile(rb'(?s)""".*?"""|#[^\n]*')
_TOKEN = re.compile(rb"\"[^\"\n]*\"|'[^'\n]*'|\w+|\S")


class Sample(NamedTuple):
    id: str
    base: Base
    edit: Edit
    diff: str
    old: bytes
    """The file as it was 180 days earlier, which a corpus may rightly hold."""

    @property
    def added(self) -> list[bytes]:
        lines = self.edit.after.split(b"\n")
        return [line for _, new in self.edit.hunks for line in lines[new.start : new.stop]]

    @property
    def whole(self) -> Material:
        return Material(self.id, (self.edit,), base=self.base)

    @property
    def patch_alone(self) -> Material:
        return of_patches(self.id, self.diff)


def sample(path: Path, count: int) -> list[Sample]:
    """From the newest commits that add at least 25 tokens of code to a file."""
    repo, found = Repository(Path(locate(str(path)))), []
    log = repo.text("log", "--no-merges", "--no-renames", "--raw", "--no-abbrev", "--format=%x00%H %ct %P", "-20000")
    for entry in log.split("\0")[1:]:
        head, *rows = entry.strip().split("\n")
        files = [row.split(maxsplit=5) for row in rows if row.endswith(".py") and "\t" in row]
        if len(found) == count or len(head.split()) != 3 or not 0 < len(files) <= 30:
            continue
        commit, date, parent = head.split()
        _, _, before, after, status, name = random.Random(commit).choice(files)
        if status == "D":
            continue
        for edit in read_edits(repo, [name], {} if status == "A" else {name: before}, {name: after})[0]:
            one = Sample(commit, Base(repo, parent), edit, "", b"")
            tokens = _TOKEN.findall(_NOT_CODE.sub(b"", b"\n".join(one.added)))
            if len(tokens) >= LEAST_TOKENS and len(one.added) <= MOST_LINES:
                earlier = repo.text("rev-list", "-1", f"--min-age={int(date) - 180 * 86400}", parent)
                diff = repo.run("diff", parent, commit, "--", name).decode(errors="replace")
                found.append(one._replace(diff=diff, old=(earlier and repo.read(earlier, name)) or b""))
    return found


def whole_patches(path: Path, count: int) -> list[Material]:
    """All that each of the newest commits changes in Python files, up to 100 KB."""
    options = "--no-merges", "--patch", "--format=%x00%H", f"--max-count={2 * count}", "--", ":(glob)**/*.py"
    log = Repository(Path(locate(str(path)))).run("log", *options, env={"GIT_LITERAL_PATHSPECS": "0"})
    entries = (entry.partition("\n") for entry in log.decode(errors="replace").split("\0")[1:])
    return [of_patches(commit, patch) for commit, _, patch in entries if 500 < len(patch) < 100_000][:count]
