"""Exports a dataset folder for the Hugging Face Hub, and pushes it there."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from freshbench.host.no_remote import NO_REMOTE, may_contact
from freshbench.model.errors import InfrastructureError, InputError, some
from freshbench.model.record import digest_of
from freshbench.model.release import SETS
from freshbench.release.card import configuration, render_card
from freshbench.release.manifest import CARD, SPLIT, ExportInput
from freshbench.release.parquet import COLUMNS, SOLVER_COLUMNS, write_table

NOT_KEPT = (
    "Evidence: the rows cannot be verified or graded without the release.",
    "Answers kept apart: the `solver` configuration has no answers, but its readers can also read the default one.",
    "Not in training data: a public dataset soon gets into corpora. The canary only lets their makers filter it out.",
)
_LOADING = """\
```python
from datasets import load_dataset

tasks = load_dataset("NAME_OR_FOLDER", split="test")
statements = load_dataset("NAME_OR_FOLDER", "solver", split="test")
```

Splits: {splits}. These tasks have the digest `{digest}`.

Guarantees that this export does not keep:

{not_kept}"""


def write(source: ExportInput, folder: Path) -> None:
    release = source.release
    splits = {SPLIT: source.tasks}
    for set_name in SETS:
        members = [task for task in source.tasks if set_name in release.sets[task.id]]
        if members:
            splits[set_name] = members
    digest = digest_of(release.manifest.digest, source.digest, dict(source.images))
    configs = []
    for config, subfolder, columns in (("default", "data", COLUMNS), ("solver", "solver", SOLVER_COLUMNS)):
        (folder / subfolder).mkdir()
        for name, tasks in splits.items():
            write_table(tasks, release, folder / subfolder / f"{name}.parquet", columns, source.images)
        configs.append(configuration(config, digest, {name: f"{subfolder}/{name}.parquet" for name in splits}))
    loading = _LOADING.format(
        splits=", ".join(f"`{name}`" for name in splits),
        digest=source.digest,
        not_kept="\n".join(f"- {line}" for line in NOT_KEPT),
    )
    (folder / CARD).write_bytes(render_card(release, source.tasks, configs, loading, source.digest).encode())


def push_to_hub(folder: Path, name: str, tag: str, *, public: bool) -> None:
    """Pushes one tagged commit, which replaces the tables of the previous push."""
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1")
    from huggingface_hub import HfApi, constants, errors, utils

    if not may_contact(urlsplit(constants.ENDPOINT).hostname or ""):
        raise InputError(f"{NO_REMOTE} is set, so nothing can be pushed to the Hub.", "Unset it.")
    utils.disable_progress_bars()  # type: ignore[attr-defined]
    api = HfApi()
    try:
        name = api.create_repo(name, repo_type="dataset", private=not public, exist_ok=True).repo_id
        is_private = api.repo_info(name, repo_type="dataset").private
        if not public and not is_private:
            raise InputError(f"The dataset {name} is public.", "Add --public to put the answers there.")
        tags = [ref.name for ref in api.list_repo_refs(name, repo_type="dataset").tags]
        if public and is_private:
            ours = {str(path.relative_to(folder)) for path in folder.rglob("*")} if tag in tags else set()
            files = [
                path for path in api.list_repo_files(name, repo_type="dataset") if path not in {*ours, ".gitattributes"}
            ]
            # Making a dataset public publishes its whole history, which cannot be undone.
            extra = [known for known in tags if known != tag] or files
            if extra:
                raise InputError(
                    f"The dataset {name} is private, and making it public would also publish {some(extra)}.",
                    "Push to a new dataset, or leave --public out. "
                    "To publish all of it, change its visibility on the Hub.",
                )
        if tag in tags:
            card = Path(api.hf_hub_download(name, CARD, repo_type="dataset", revision=tag))
            if card.read_bytes() != (folder / CARD).read_bytes():
                remedy = "Publish a new version, or name another dataset."
                raise InputError(f"{name} has {tag} with other content.", remedy)
        else:
            commit = api.upload_folder(
                repo_id=name,
                repo_type="dataset",
                folder_path=folder,
                allow_patterns=[CARD, "*.parquet"],
                delete_patterns=["data/*", "solver/*"],
                commit_message=f"freshbench {tag}",
            )
            api.create_tag(name, tag=tag, revision=commit.oid, repo_type="dataset")
        if public and is_private:
            api.update_repo_settings(name, private=False, repo_type="dataset")
    except InputError:
        raise
    except Exception as error:  # The library has errors of its own for each transport.
        status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
        cause = f"Cannot push to {name}: {(str(error).strip() or type(error).__name__).splitlines()[0][:300]}"
        if isinstance(error, ValueError) or status in (400, 401, 403, 404):
            raise InputError(cause, "Give OWNER/NAME, and set HF_TOKEN to a token that may write there.") from None
        raise InfrastructureError(cause, "Check the network, and export again.") from None
