"""The dataset card."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from freshbench.model.dates import show
from freshbench.model.funnel import Funnel
from freshbench.model.lineage import SETS
from freshbench.model.status import MEANINGS
from freshbench.model.task import ValidTask
from freshbench.release.claims import claims
from freshbench.release.edition import Release
from freshbench.release.header import configuration, header
from freshbench.release.manifest import MANIFEST, SOLVER_TABLE, SPLIT, TABLE, Manifest
from freshbench.release.markdown import literal, table
from freshbench.release.table import COLUMNS

_PAGE = """\
{header}
# freshbench release {version}

{canary}

This set measures whether a system can make a real change to a real repository. A solver gets a statement and the
repository as it was before the change, and its patch must make that change's hidden tests pass and keep the others
passing. It does not measure the quality of the code.

{summary}

{loading}

## Sets

The anchor was drawn once and is frozen, so it links the scores of different releases. The frontier holds the newest
tasks. A task may be in both. Tasks are fresh only for a model whose training data ends before they were first public:
`freshbench slice --model NAME` selects those.

{sets}

## Citing a score

Give the set or slice with its digest and size, the grader, an interval, and the model, harness, budget and network
policy. Scores on different frontiers are not comparable.

> N of {count} resolved (95% interval A to B) on freshbench {version}, digest {digest}{graded}

## Columns

**A solver may see only {visible}.** The other columns{more} hold the
answer or lead to it.

{columns}

## What was checked

Figures count tasks unless they say otherwise. A check that reads "not run" gives no assurance.

{claims}

## Repositories

Patches, tests and statements come from these repositories, and stay under their licences.

{repositories}

## Funnel

Every change that was mined for the release.

{funnel}

## Limits

- Dates are those on record. Work that was discussed or shared earlier than its record shows looks fresher
  than it is.
- The fixes are in the repositories' own history. A solver that can reach a repository can look them up.
- A later task's snapshot may hold an earlier task's fix, so each task needs a solver with no memory of the others.
- The anchor ages. A model that was trained after it was public may have seen it.
- Tests accept some wrong fixes and reject some right ones, and a cheat written against the grader can pass.
"""
_LOADING = """\
```python
from datasets import load_dataset

tasks = load_dataset("path/to/this/folder", split="{split}")
```

A second argument selects a part: {others}.

`evidence/` has the whole record of each task, and `{manifest}` the digest of each task and file.
`freshbench verify FOLDER` checks them, and with `--deep` repeats the validation and the audit."""


def configurations(manifest: Manifest) -> list[dict[str, Any]]:
    """What `datasets` is told to load."""
    whole = configuration(manifest.version, manifest.digest, {SPLIT: TABLE}, default=True)
    parts = [
        configuration(name, manifest.digest, {SPLIT: TABLE}, filters=[[f"in_{name}", "==", True]])
        for name in SETS
        if manifest.members(name)
    ]
    parts.append(configuration("solver", manifest.digest, {SPLIT: SOLVER_TABLE}))
    for config in parts:
        config["config_name"] += "-only" * (config["config_name"] == manifest.version)
    return [whole, *parts] if manifest.format > 1 else [whole]


def card(edition: Release) -> str:
    manifest = edition.manifest
    configs = configurations(manifest)
    others = ", ".join(f"`{config['config_name']}`" for config in configs[1:])
    loading = _LOADING.format(split=SPLIT, others=others, manifest=MANIFEST)
    top = header(f"freshbench {manifest.version}", configs)
    return page(
        edition,
        list(map(edition.dated, edition.tasks)),
        top,
        loading,
        manifest.digest,
        " and the files under `evidence/`",
    )


def page(edition: Release, tasks: Sequence[ValidTask], top: str, loading: str, digest: str, more: str = "") -> str:
    """For some or all of the tasks, which `digest` names."""
    manifest = edition.manifest
    repositories = sorted(Counter((proven.repo, _licence(proven)) for proven in tasks).items())
    chosen = {proven.id for proven in tasks}
    rechecked = Counter(entry.rechecked for entry in manifest.tasks if entry.id in chosen)
    repeated = ", ".join(f"{count} {words}" for words, count in sorted(rechecked.items()))
    return _PAGE.format(
        header=top,
        version=literal(manifest.version),
        canary=edition.canary,
        summary=table(("Release", literal(manifest.version)), _summary(manifest, tasks)),
        loading=loading,
        sets="\n\n".join(_sets(edition, tasks)),
        count=len(tasks),
        digest=digest[:16],
        graded=f", grader {manifest.grader.digest[:16]}" if manifest.grader else "",
        visible=" and ".join(f"`{column.name}`" for column in COLUMNS if column.reader == "solver"),
        more=more,
        columns=table(("Column", "For the", "Meaning"), ((f"`{c.name}`", c.reader, c.meaning) for c in COLUMNS)),
        claims=table(
            ("Check", "Result"), [*claims(tasks), ("Validation and audit repeated for this release", repeated)]
        ),
        repositories=table(
            ("Repository", "Licence", "Tasks"), ((*map(literal, key), count) for key, count in repositories)
        ),
        funnel=table(("Changes", "Count"), _funnel(manifest.funnel)),
    )


def _summary(manifest: Manifest, tasks: Sequence[ValidTask]) -> Iterator[tuple[str, object]]:
    yield "Digest", f"`{manifest.digest}`"
    yield "Tasks", len(tasks) if len(tasks) == len(manifest.tasks) else f"{len(tasks)} of its {len(manifest.tasks)}"
    yield "Cutoff", show(min(proven.cutoff for proven in tasks))
    yield "First public", _dates(tasks)
    for name, counted in (("Task pool", manifest.pool), ("Grader", manifest.grader)):
        if counted:
            yield name, f"version {counted.version}, `{counted.digest}`"
    if manifest.previous:
        yield "Follows", f"{literal(manifest.previous.version)}, `{manifest.previous.digest}`"
    if manifest.holdout_of:
        yield "Holdout of", f"{literal(manifest.holdout_of.version)}, `{manifest.holdout_of.digest}`"
    if manifest.registry:
        yield "Snapshots", f"`{manifest.registry}`"


def _sets(edition: Release, tasks: Sequence[ValidTask]) -> Iterator[str]:
    manifest, anchor = edition.manifest, edition.manifest.anchor
    rules = {
        "anchor": anchor
        and f"version {anchor.version}: {len(anchor.drawn)} drawn in {literal(anchor.drawn_in)}, "
        "by repository, category and size",
        "frontier": manifest.frontier and f"{manifest.frontier}, at most {manifest.policy.frontier_cap} a repository",
    }
    members = {name: [proven for proven in tasks if name in edition.sets[proven.id]] for name in SETS}
    rows = ((name, len(own), _dates(own), rules[name] or "") for name, own in members.items())
    yield table(("Set", "Tasks", "First public", "Rule"), rows)
    if gone := Counter((" and ".join(one.sets), one.reason, one.release) for one in manifest.retired):
        yield "A task that leaves the anchor is not replaced. Compare two scores on the tasks that both releases have."
        lines = ((literal(release), sets, f"`{reason}`", count) for (sets, reason, release), count in gone.items())
        yield table(("Retired in", "From", "Reason", "Tasks"), lines)
    if manifest.corrected:
        yield f"Tasks with an earlier date here than in their evidence: {len(manifest.corrected)}."
    if manifest.left_out:
        yield f"Accepted tasks that fit no set, and are left out: {len(manifest.left_out)}."
    if manifest.waiting:
        yield f"Accepted tasks that wait for a holdout to be revealed: {manifest.waiting}."
    if manifest.holdout:
        yield f"Private tasks: {len(manifest.holdout)}. The manifest has a salted digest of each."


def _dates(tasks: Sequence[ValidTask]) -> str:
    dates = [proven.change.first_public_at for proven in tasks]
    return f"{show(min(dates))} to {show(max(dates))}" if dates else ""


def _licence(proven: ValidTask) -> str:
    return (proven.profile and proven.profile.licence) or "not recognised"


def _funnel(funnel: Funnel) -> Iterator[tuple[str, int]]:
    yield "seen", funnel.seen
    for status, counts in (("rejected", funnel.rejected), ("held", funnel.held)):
        for reason, count in counts.items():
            yield f"{status} as `{reason}`: {MEANINGS.get(reason, '')}", count
    if funnel.errors:
        yield "stopped by a fault of the infrastructure", funnel.errors
    if funnel.unfinished:
        yield "unfinished", funnel.unfinished
    yield "accepted", funnel.accepted
