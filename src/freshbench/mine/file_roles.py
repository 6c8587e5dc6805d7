"""Tells source files from the other files of a fix: documentation, changelogs and the settings of tools."""

import re

from freshbench.git.diffs import FileEdit
from freshbench.model.change import Layout

_FLAGS = re.IGNORECASE | re.DOTALL
_PROSE = r"\.(?:md|markdown|rst|txt|adoc)"
_NEWS = r"change[-_]?logs?|changes|(?:version|release)?[-_]?history|news|rel(?:ease)?[-_]?notes|releases?|whats[-_]?new"
_CHANGELOG = re.compile(
    rf"(?:.*/)?(?:{_NEWS})(?:[-_.]v?\d[^/]*)?{_PROSE}|(?:docs?/)?(?:{_NEWS})"
    rf"|(?:.*/)?(?:(?:{_NEWS})(?:\.d)?|news[-_]?fragments|upcoming_changes|\.changesets?)/"
    rf"(?:.*{_PROSE}|[^/]*\.(?:bug|bugfix|fix|fixed|feature|added|changed?|removal|misc|doc|breaking))"
    r"|(?:.*/)?(?:releasenotes/notes|changelogs/fragments)/[^/]*\.ya?ml",
    _FLAGS,
)
_SUPPORT = re.compile(
    "|".join(
        [
            r"(?:docs?|documentation|ci|debian|requirements|licen[cs]es|benchmarks?|\.[^/]*)/.*",
            rf"(?:.*/)?docs?/.*(?:{_PROSE}|\.png|\.svg|\.jpe?g|\.gif)",
            r"[^/]*\.(?:md|markdown|rst|adoc|cff|png|svg|jpe?g|gif)",
            r"(?:.*/)?(?:readme|licen[cs]e|copying|notice|authors|contributors|contributing|codeowners"
            rf"|thanks|todo|agents|security)(?:(?:[-_.][^/]*)?{_PROSE})?",
            r"(?:.*/)?\.(?:git\w+|editorconfig|coveragerc|flake8|pre-commit-config\.yaml)|\.[^/]*",
            r"(?:.*/)?(?:[^/]*\.lock|pylock[^/]*\.toml|[^/]*(?:requirements|constraints)[^/]*\.(?:txt|in))",
            r"(?:mkdocs|codecov|appveyor|azure-pipelines|readthedocs)\.ya?ml|(?:mypy\.ini|ruff\.toml)",
            r"noxfile\.py|makefile|justfile|manifest\.in",
        ]
    ),
    _FLAGS,
)


def is_changelog(path: str) -> bool:
    return _CHANGELOG.fullmatch(path) is not None


def is_source(edit: FileEdit, layout: Layout) -> bool:
    """Runner files and submodule pointers are not source, since no submission can change them."""
    path = edit.path
    return bool(edit.blobs) and not (
        layout.is_test(path) or layout.is_runner(path) or is_changelog(path) or _SUPPORT.fullmatch(path)
    )
