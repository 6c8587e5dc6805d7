"""A dataset folder for the Hugging Face Hub, and the push."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from freshbench.host.web import NO_REMOTE, may_contact
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.lineage import SETS
from freshbench.model.record import digest_of
from freshbench.model.words import some
from freshbench.release.card import page
from freshbench.release.exports.cargo import Cargo
from freshbench.release.header import configuration, header
from freshbench.release.manifest import CARD, SPLIT
from freshbench.release.table import COLUMNS, SOLVER_COLUMNS, write_table

NOT_KEPT = (
    "Evidence: the rows cannot be verified or graded without the release.",
    "Answers kept apart: only the `solver` configuration lacks them, and whoever can read one can read both.",
    "Not in training data: a public dataset is soon in corpora. The canary only lets their makers filter it.",
)
_LOADING = """\
```python
from datasets import load_dataset

tasks = load_dataset("NAME_OR_FOLDER", split="test")
statements = load_dataset("NAME_OR_FOLDER", "solver", split="test")
```

Splits: {splits}. These tasks have the digest `{digest}`.

What this export does not keep:

{not_kept}"""


def export(cargo: Cargo, folder: Path) -> None:
    edition = cargo.edition
    sets = {name: [proven for proven in cargo.tasks if name in edition.sets[proven.id]] for name in SETS}
    splits = {name: tasks for name, tasks in [(SPLIT, cargo.tasks), *sets.items()] if tasks}
    configs, digest = [], digest_of(edition.manifest.digest, cargo.digest, dict(cargo.images))
    for config, place, columns in (("default", "data", COLUMNS), ("solver", "solver", SOLVER_COLUMNS)):
        (folder / place).mkdir()
        for name, tasks in splits.items():
            write_table(tasks, edition, folder / place / f"{name}.parquet", columns, cargo.images)
        configs.append(configuration(config, digest, {name: f"{place}/{name}.parquet" for name in splits}))
    loading = _LOADING.format(
        splits=", ".join(f"`{name}`" for name in splits),
        digest=cargo.digest,
        not_kept="\n".join(f"- {line}" for line in NOT_KEPT),
    )
    top = header(f"freshbench {edition.manifest.version}", configs)
    (folder / CARD).write_bytes(page(edition, cargo.tasks, top, loading, cargo.digest).encode())


def push(folder: Path, name: str, tag: str, *, public: bool) -> None:
    """One commit, which also removes the tables of the one before. The tag keeps it within reach."""
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1")
    from huggingface_hub import HfApi, constants, errors, utils

    if not may_contact(urlsplit(constants.ENDPOINT).hostname or ""):
        raise InputError(f"{NO_REMOTE} is set, so nothing can be pushed to the Hub.", "Unset it.")
    utils.disable_progress_bars()  # type: ignore[attr-defined]
    api, kind = HfApi(), "dataset"
    try:
        name = api.create_repo(name, repo_type=kind, private=not public, exist_ok=True).repo_id
        is_private = api.repo_info(name, repo_type=kind).private
        if not public and not is_private:
            raise InputError(f"The dataset {name} is public.", "Add --public to put the answers there.")
        tags = [ref.name for ref in api.list_repo_refs(name, repo_type=kind).tags]
        if public and is_private:
            own = {str(path.relative_to(folder)) for path in folder.rglob("*")} if tag in tags else set()
            files = [path for path in api.list_repo_files(name, repo_type=kind) if path not in {*own, ".gitattributes"}]
            _require_nothing_else(name, [other for other in tags if other != tag] or files)
        if tag in tags:
            card = Path(api.hf_hub_download(name, CARD, repo_type=kind, revision=tag))
            if card.read_bytes() != (folder / CARD).read_bytes():
                remedy = "Publish a new version, or name another dataset."
                raise InputError(f"{name} has {tag} with other content.", remedy)
        else:
            commit = api.upload_folder(
                repo_id=name,
                repo_type=kind,
                folder_path=folder,
                allow_patterns=[CARD, "*.parquet"],
                delete_patterns=["data/*", "solver/*"],
                commit_message=f"freshbench {tag}",
            )
            api.create_tag(name, tag=tag, revision=commit.oid, repo_type=kind)
        if public and is_private:
            api.update_repo_settings(name, private=False, repo_type=kind)
    except InputError:
        raise
    except Exception as error:  # The library has errors of its own for each transport.
        status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
        cause = f"Cannot push to {name}: {(str(error).strip() or type(error).__name__).splitlines()[0][:300]}"
        if isinstance(error, ValueError) or status in (400, 401, 403, 404):
            raise InputError(cause, "Give OWNER/NAME, and set HF_TOKEN to a token that may write there.") from None
        raise InfrastructureError(cause, "Check the network, and export again.") from None


def _require_nothing_else(name: str, others: list[str]) -> None:
    """Opening a dataset publishes its whole history, which cannot be undone."""
    if others:
        raise InputError(
            f"The dataset {name} is private, and making it public would also publish {some(others)}.",
            "Push to a new dataset, or leave --public out. To publish all of it, change its visibility on the Hub.",
        )
