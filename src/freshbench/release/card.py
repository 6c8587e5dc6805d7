"""The dataset card: the header that `datasets` reads, and the page that people read."""

from collections import Counter
from collections.abc import Iterator, Sequence

import yaml

from freshbench.model.dates import show
from freshbench.model.funnel import Funnel
from freshbench.model.status import MEANINGS
from freshbench.release.claims import claims
from freshbench.release.gates import Proven
from freshbench.release.manifest import MANIFEST, SPLIT, TABLE, Manifest
from freshbench.release.markdown import literal, table
from freshbench.release.table import COLUMNS

_PAGE = """\
---
{header}---

# freshbench release {version}

Coding tasks made from the history of real repositories. A solver gets a statement and the repository as it
was before a change, and must make that change's hidden tests pass.

{summary}

Quote the version and the digest with any score. The tasks are fresh only for a model whose training data
ends before the cutoff.

```python
from datasets import load_dataset

tasks = load_dataset("path/to/this/folder", split="{split}")
```

## Columns

**A solver may see only {visible}.** The other columns and the files under `evidence/` hold the
answer or lead to it.

{columns}

`evidence/` has the whole record of each task, and `{manifest}` the digest of each task and file.

## What was checked

Figures count tasks unless they say otherwise. A check that reads "not run" gives no assurance.

{claims}

## Repositories

Patches, tests and statements come from these repositories, and stay under their licences.

{repositories}

## Funnel

{funnel}

## Limits

- Dates are those on record. Work that was discussed or shared earlier than its record shows looks fresher
  than it is.
- The fixes are in the repositories' own history. A solver that can reach a repository can look them up.
- The snapshots are named here, but not included.
"""


def card(manifest: Manifest, tasks: Sequence[Proven]) -> str:
    dates = [entry.first_public_at for entry in manifest.tasks]
    repositories = sorted(Counter((proven.task.repo, _licence(proven)) for proven in tasks).items())
    summary = [
        ("Digest", f"`{manifest.digest}`"),
        ("Tasks", len(tasks)),
        ("Cutoff", show(manifest.cutoff)),
        ("First public", f"{show(min(dates))} to {show(max(dates))}"),
    ]
    return _PAGE.format(
        header=_header(manifest),
        version=literal(manifest.version),
        summary=table(("Release", literal(manifest.version)), summary),
        split=SPLIT,
        visible=" and ".join(f"`{column.name}`" for column in COLUMNS if column.reader == "solver"),
        columns=table(("Column", "For the", "Meaning"), ((f"`{c.name}`", c.reader, c.meaning) for c in COLUMNS)),
        manifest=MANIFEST,
        claims=table(("Check", "Result"), claims(tasks)),
        repositories=table(
            ("Repository", "Licence", "Tasks"), ((*map(literal, key), count) for key, count in repositories)
        ),
        funnel=table(("Changes", "Count"), _funnel(manifest.funnel)),
    )


def _licence(proven: Proven) -> str:
    return (proven.task.profile and proven.task.profile.licence) or "not recognised"


def _header(manifest: Manifest) -> str:
    config = {
        "config_name": manifest.version,
        "default": True,
        # `datasets` keys its cache on the folder's name and this header, not on the data. Without the
        # digest, it would serve the rows of another release that has the same version.
        "description": f"sha256:{manifest.digest}",
        "data_files": [{"split": SPLIT, "path": TABLE}],
    }
    header = {"pretty_name": f"freshbench {manifest.version}", "tags": ["code"], "configs": [config]}
    return yaml.safe_dump(header, sort_keys=False)


def _funnel(funnel: Funnel) -> Iterator[tuple[str, int]]:
    yield "seen", funnel.seen
    for status, counts in (("rejected", funnel.rejected), ("held", funnel.held)):
        for reason, count in counts.items():
            yield f"{status} as `{reason}`: {MEANINGS[reason]}", count
    if funnel.errors:
        yield "stopped by a fault of the infrastructure", funnel.errors
    if funnel.unfinished:
        yield "unfinished", funnel.unfinished
    yield "accepted", funnel.accepted
