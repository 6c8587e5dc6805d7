"""Resolves the `exclude_refs` setting to refs, and finds the commits that remain without them."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from freshbench.git.repository import Repository, input_lines


def refs_matching(repo: Repository, tip: str, pattern: str) -> list[str]:
    """Return the full names of the matching refs, except those that `tip` contains.

    `site` also matches `origin/site`, so that one setting fits both a repository and its clones.
    """
    return [
        ref
        for _, ref in _refs(repo, f"--no-merged={tip}")
        if any(fnmatchcase(name, pattern) for name in _names_of(ref))
    ]


def commits_without(repo: Repository, tip: str, excluded: Collection[str]) -> set[str]:
    """Return the commits that `tip` reaches, or any branch or tag that is not excluded."""
    kept = [oid for oid, ref in _refs(repo) if ref not in excluded]
    return set(repo.text("rev-list", "--stdin", stdin=input_lines([tip, *kept])).split())


def _refs(repo: Repository, *options: str) -> list[list[str]]:
    kinds = ("refs/heads", "refs/tags", "refs/remotes")
    rows = repo.text("for-each-ref", "--format=%(objectname) %(refname)", *options, *kinds)
    return [row.split(" ") for row in rows.split("\n") if row]


def _names_of(ref: str) -> tuple[str, ...]:
    return ref, ref.split("/", 2)[-1], re.sub(r"^refs/remotes/[^/]+/", "", ref)
