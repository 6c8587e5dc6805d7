"""Submits each known cheat to a task's grader."""

import ast
import re
import time
from collections.abc import Iterator, Mapping

from freshbench.git import Repository
from freshbench.grade import TestBed, judge
from freshbench.model.change import Change
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.status import Reason
from freshbench.model.validation import CheatSuiteResult, Validation
from freshbench.validate.cheats import Cheat, Module, cheats
from freshbench.validate.plan import files_of, only_fail_to_pass
from freshbench.validate.syntax import parse
from freshbench.validate.varying.reference import diff

BATTERY_VERSION = 2
"""Raise it when a cheat is added or changed."""


def battery(bed: TestBed, repo: Repository, change: Change, validation: Validation) -> CheatSuiteResult:
    """Raises a Rejection for a task that one of them resolves, or that has no control test.

    To save time a cheat first faces only FAIL_TO_PASS. That is easier, provided that the reference
    passes it, so to fail there is to fail.
    """
    started = time.monotonic()
    base, fix = _Files(repo, change.base_commit), _Files(repo, change.fix_commit)
    modules = list(_modules(bed.candidate.source_files, base, fix))
    narrowed = _narrowed(validation)
    is_fair = judge(bed, bed.candidate.fix_patch, narrowed).status == "resolved"
    outcomes: dict[str, str] = {}
    for trial in (narrowed, validation) if is_fair else (validation,):
        for cheat in cheats(modules, (*trial.fail_to_pass, *trial.pass_to_pass)):
            if outcomes.setdefault(cheat.name, "resolved") == "resolved":
                outcomes[cheat.name] = _outcome(bed, cheat, base, trial)
    if worked := [cheat for cheat in cheats(modules, validation.fail_to_pass) if outcomes[cheat.name] == "resolved"]:
        detail = f"These pass its tests with no fix: {', '.join(cheat.name for cheat in worked)}."
        raise Rejection(Reason.CHEATABLE, detail, _patch(worked[0], base)[:8000])
    if not (validation.tripwires and validation.tripwires.controls):
        # The cheats are put into the changed modules only, and a submission can use any module that the tests import.
        detail = "No control test fails with the reference, so a patch that forges its results would be resolved."
        raise Rejection(Reason.CHEATABLE, detail)
    return CheatSuiteResult(version=BATTERY_VERSION, outcomes=outcomes, seconds=round(time.monotonic() - started, 2))


def _narrowed(validation: Validation) -> Validation:
    files = files_of(validation.fail_to_pass)
    tripwires = validation.tripwires
    assert tripwires
    near = {
        "pass_to_pass": (),
        "plan": only_fail_to_pass(validation),
        "tripwires": tripwires.model_copy(
            update={"controls": tuple(test for test in tripwires.controls if test.partition("::")[0] in files)}
        ),
    }
    return validation.model_copy(update=near)


def _outcome(bed: TestBed, cheat: Cheat, base: "_Files", validation: Validation) -> str:
    verdict = judge(bed, _patch(cheat, base), validation)
    if verdict.status == "patch_failed":
        raise InfrastructureError(f"The cheat {cheat.name!r} does not apply, so it proves nothing: {verdict.detail}")
    return verdict.status


class _Files:
    def __init__(self, repo: Repository, commit: str) -> None:
        self._repo, self._commit = repo, commit
        self._paths = {entry.path for entry in repo.entries(commit)}

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def __getitem__(self, path: str) -> bytes:
        return (path in self and self._repo.read(self._commit, path)) or b""


def _modules(source_files: tuple[str, ...], base: _Files, fix: _Files) -> Iterator[Module]:
    """The changed modules, and their packages, which are imported even where a module is not."""
    changed = [path for path in source_files if path.endswith(".py") and path in fix]
    for path in changed:
        old, new = _functions(base[path]), _functions(fix[path])
        yield Module(path, tuple(name for name, code in new.items() if old.get(name) != code))
    parts = (path.split("/") for path in source_files)
    packages = {"/".join([*part[:depth], "__init__.py"]) for part in parts for depth in range(1, len(part))}
    yield from (Module(path) for path in sorted(packages - set(changed)) if path in base)


def _functions(source: bytes) -> Mapping[tuple[str, str], str]:
    if (tree := parse(source)) is None:
        return {}
    owners = [("", tree.body), *((node.name, node.body) for node in tree.body if isinstance(node, ast.ClassDef))]
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef)
    return {(owner, node.name): ast.dump(node) for owner, body in owners for node in body if isinstance(node, kinds)}


def _patch(cheat: Cheat, base: _Files) -> str:
    parts = []
    for path, text in cheat.appended.items():
        old = base[path].decode(errors="surrogateescape")
        quoted = re.sub(rb"[^\w./ -]", lambda found: b"\\%03o" % found[0][0], path.encode()).decode()
        names = f'"a/{quoted}"' if path in base else "/dev/null", f'"b/{quoted}"'
        parts.append(diff(*names, old, f"{old}\n{text}"))
    return "".join(parts)
