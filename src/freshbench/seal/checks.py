"""Looking at a finished snapshot from the inside, as a solver would."""

from collections.abc import Sequence
from typing import Any

from freshbench.model.audit import LEFT_TO_AUDIT
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import PROJECT, TESTBED, UID, Check, Stack
from freshbench.model.status import Reason
from freshbench.seal.context import Context
from freshbench.seal.history import History
from freshbench.seal.project import Project

# The last two are the project itself, as of the base commit.
_NOT_SEARCHED = ("/proc", "/sys", "/dev", "/job", "/.archives", TESTBED, PROJECT)


def inspect(
    context: Context,
    stack: Stack,
    project: Project,
    name: str | None,
    history: History,
    changed: Sequence[str],
    fix: str,
) -> tuple[Check, ...]:
    """`changed` are the fix's source files. Raises a Rejection unless every check passes.

    Without the `name` of a Python project, the checks of its modules are not run.
    """
    orders = {
        "imports": sorted({place[1] for place in map(project.place, changed) if place and name is not None}),
        "project": None if name is None else project.fingerprint(name),
        "skip": _NOT_SEARCHED,
    }
    seen = context.call("probe.py", orders, stack, failure="Python or git does not start in the snapshot.").answer
    return judge(seen, history, fix)


def judge(seen: dict[str, Any], history: History, fix: str) -> tuple[Check, ...]:
    elsewhere = {
        module: places
        for module, places in seen["imports"].items()
        if not any(place.startswith((f"{TESTBED}/", "__editable__")) for place in places)
    }
    same_history = (seen["objects"], seen["head"]) == (
        history.digest,
        history.head,
    ) and fix not in history.objects
    # Name, what holds if it passes, what was found otherwise, and what a failure means.
    table: list[tuple[str, str, object, Reason]] = [
        (
            "history",
            f"git holds the {len(history.objects)} objects of the base's past, and no other",
            not same_history and "another set of objects",
            Reason.LEAK,
        ),
        ("remotes", "git has no remote", seen["remotes"], Reason.LEAK),
        ("network", "only loopback has a route", [i for i in seen["interfaces"] if i != "lo"], Reason.LEAK),
        ("user", f"commands run as user {UID}", seen["uid"] != UID and f"user {seen['uid']}", Reason.LEAK),
        ("copies", "no other copy of the project is installed or vendored", seen["copies"], Reason.LEAK),
        ("work tree", "the work tree equals the base commit", seen["dirty"], Reason.ENVIRONMENT),
        (
            "imports",
            "no changed module is imported from outside the work tree",
            elsewhere,
            Reason.ENVIRONMENT,
        ),
    ]
    for name, claim, found, reason in table:
        if found:
            raise Rejection(reason, f"The snapshot fails the {name} check ({claim}): found {found}.")
    idle = ["imports"] * (not seen["imports"]) + ["copies"] * (seen["copies"] is None)
    return (
        *(Check(name=n, result="not run" if n in idle else "passed", detail=claim) for n, claim, _, _ in table),
        Check(name=LEFT_TO_AUDIT, result="not run", detail="a search of every file for the text of the fix"),
    )
