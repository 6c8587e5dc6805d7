"""Which of the crates that a fix adds are installed for a solver, and named."""

import pytest

from freshbench.ecosystems.python.added_dependencies import added_to_build
from freshbench.ecosystems.python.project import PythonProject
from support.sandboxes import AFTER, BEFORE, last_change


def locked(name):
    return f'[[package]]\nname = "{name}"\nversion = "2.0.0"\nsource = "registry+https://host/crates.io-index"\n'


@pytest.mark.parametrize(("crate", "named"), [("other", ("other@2",)), ("core", ())])
def test_neither_a_release_of_an_own_crate_nor_a_crate_of_another_build_counts(repo, crate, named):
    base = {"Cargo.lock": "", "Cargo.toml": "", "core/Cargo.toml": "package.name = 'core'", "lib.py": ""}
    fix = {
        "Cargo.lock": locked(crate),
        "Cargo.toml": f"dependencies.{crate} = '2'",
        "tool/Cargo.toml": "dependencies.unlocked = '1'",
        "lib.py": "x = 1",
        "tests/test_lib.py": "def test_it(): pass",
    }
    repo.commit("Start", base, date=BEFORE)
    repo.commit("Change", fix, date=AFTER)
    task = last_change(repo)
    commits = task.change.base_commit, task.change.fix_commit
    projects = (PythonProject(repo.repository, commit, task.candidate.layout) for commit in commits)
    added = added_to_build(*projects, "3.12", has_rust=True)
    assert (added.named, bool(added.crates)) == (named, bool(named))
