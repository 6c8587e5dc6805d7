"""Writes the commented freshbench.toml of `freshbench init`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from freshbench.git.mirror import locate
from freshbench.model.config import Config, Limits, Sizes
from freshbench.model.errors import InputError
from freshbench.model.record import FORMAT
from freshbench.model.release import ReleasePolicy
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.settings import window_of
from freshbench.store import Workspace, load_config
from freshbench.store.recipe_text import quoted

_TOP = """\
format = {format}

# The last day, month or quarter that a model may have seen.
cutoff = {cutoff}
# until = "2026-Q2"
# margin_days = 30       # stated cutoffs are inexact
# gate_on = "anything"   # or "solution": an old issue is fine if its fix is new
# min_sensitivity = 0.5  # hold a task whose tests reject a smaller share of wrong fixes
# max_variants = 40      # how many of those to try; fewer make a quicker build
# corpora = ["shards/"]  # reject a task whose fix, tests or statement is in one of these

# Validate only some candidates. `freshbench plan` shows what a build would cost.
# only_sizes = ["small", "medium"]
# only_categories = ["bug_fix", "feature"]
# max_candidates = 20    # for each repository

# runtime = "auto"       # or "docker", or "local"
# history = "full"       # or "none": the snapshot holds one commit
# base_image = "registry.example.com/our-base:1"  # used as it is, so it must have the tools that the tests call
# github_url = "https://github.example.com"
# statement_command = "python write_statement.py"
# statement_model = "gpt-5"  # in place of a command; its service gets each fix and its hidden tests
"""
_REPO = """
[[repos]]
source = {source}
# branch = "main"
# exclude_refs = ["gh-pages"]
# github = "owner/name"  # or false; by default it is taken from the address
# issues = ["issues.json"]

# Everything here is detected unless you set it.
# [repos.recipe]
# language = "python"  # or go, rust, javascript, typescript
# toolchain = "1.25"  # the version of Go, Rust or Node.js
# python = "3.12"
# packages = ["pytest-mock"]
# tools = ["gettext"]
# build = "make generated-files"
# test_paths = ["tests"]
# test_command = "pytest tests -m 'not slow'"
# env = {{ TZ = "UTC" }}
# For any other language, set `image` or `dockerfile`, and name the report of `test_command` in `junit`.
"""


def write_template(
    path: Path, repos: Sequence[str], cutoff: str | None, workspace: Path, progress: Progress, *, force: bool
) -> None:
    if path.exists() and not force:
        raise InputError(f"{path} exists already.", "Edit it, or replace it with --force.")
    window_of(Config(cutoff=cutoff))
    sources = [
        os.path.relpath(source, path.parent)
        if isinstance(locate(source), Path) and Path(source).exists() and not os.path.isabs(source)
        else source
        for source in dict.fromkeys(repos)
    ]
    text = _TOP.format(format=FORMAT, cutoff=quoted(str(cutoff)))
    for name, section in (("limits", Limits()), ("sizes", Sizes())):
        text += f"\n# [{name}]\n" + "".join(f"# {key} = {value}\n" for key, value in section)
    text += "\n# [release]\n" + "".join(f"# {key} = {value}\n" for key, value in ReleasePolicy())
    text += "".join(_REPO.format(source=quoted(source)) for source in sources)
    _move_salt(path, workspace, progress)
    path.write_text(text, encoding="utf-8")


def _move_salt(path: Path, workspace: Path, progress: Progress) -> None:
    """The file that is replaced may set `id_salt`. The new one is meant for git, and ids must stay as they are."""
    salt = None
    with suppress(InputError):
        salt = load_config(path).id_salt
    if salt:
        Workspace.create(workspace).keep_salt(salt)
        progress.say(f"The id_salt of {path} is now in {workspace / 'workspace.json'}. Back that file up.")
