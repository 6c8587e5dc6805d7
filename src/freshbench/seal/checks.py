"""Check a finished snapshot from the inside: its git history, user, network, imports and copies of the project."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from freshbench.ecosystems.base import Context, Installation
from freshbench.model.audit import LEFT_TO_AUDIT
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import PROJECT, TESTBED, UID, Check, Stack
from freshbench.model.status import Reason
from freshbench.seal.git_history import GitHistory

# The last two are the project itself, as of the base commit.
_NOT_SEARCHED = ("/proc", "/sys", "/dev", "/job", "/.archives", TESTBED, PROJECT)


class _CheckRow(NamedTuple):
    name: str
    claim: str
    violation: object
    """What contradicts the claim. It is empty if the check passed, and None if the check did not run."""
    reason: Reason = Reason.LEAK


def check_snapshot(
    context: Context,
    stack: Stack,
    installation: Installation,
    history: GitHistory,
    changed_files: Sequence[str],
    fix_commit: str,
) -> tuple[Check, ...]:
    """Look at the snapshot as a solver would, and raise a Rejection if a check fails. The fix edits `changed_files`."""
    options = {**installation.probe_options(changed_files), "skip": _NOT_SEARCHED}
    output = context.run_script("probe.py", options, stack, failure="Python or git does not start in the snapshot.")
    return judge_probe(output.answer, installation, history, fix_commit)


def judge_probe(
    probed: Mapping[str, Any], installation: Installation, history: GitHistory, fix_commit: str
) -> tuple[Check, ...]:
    same_objects = probed["objects"] == history.digest and fix_commit not in history.objects
    wrong_history = "" if same_objects and probed["head"] == history.head else "another set of objects"
    wrong_user = "" if probed["uid"] == UID else f"user {probed['uid']}"
    interfaces = [name for name in probed["interfaces"] if name != "lo"]
    imports = installation.outside_imports(probed)
    count = len(history.objects)
    rows = [
        _CheckRow("history", f"git holds the {count} objects of the base's past, and no other", wrong_history),
        _CheckRow("remotes", "git has no remote", probed["remotes"]),
        _CheckRow("network", "only loopback has a route", interfaces),
        _CheckRow("user", f"commands run as user {UID}", wrong_user),
        _CheckRow("copies", "no other copy of the project is installed or vendored", installation.copies(probed)),
        _CheckRow("work tree", "the work tree equals the base commit", probed["dirty"], Reason.ENVIRONMENT),
        _CheckRow("imports", "no changed module is imported from outside the work tree", imports, Reason.ENVIRONMENT),
        _CheckRow(LEFT_TO_AUDIT, "a search of every file for the text of the fix", None),
    ]
    for name, claim, violation, reason in rows:
        if violation:
            raise Rejection(reason, f"The snapshot fails the {name} check ({claim}): found {violation}.")
    return tuple(
        Check(name=row.name, result="not run" if row.violation is None else "passed", detail=row.claim) for row in rows
    )
