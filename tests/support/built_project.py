"""A maintainer's folder: settings, the repository `project`, and a workspace."""

import json
import shutil

from freshbench.pipeline.clean import clean
from freshbench.store import Workspace
from support import commands, in_process
from support.sandboxes import PYTHON

SETTINGS = f'cutoff = "2026-01"\nruntime = "local"\n[[repos]]\nsource = "project"\nrecipe.python = "{PYTHON}"\n'


class BuiltProject:
    def __init__(self, folder):
        self.folder = folder
        self.decisions = folder / "freshbench-decisions.toml"

    def __enter__(self):
        self.build()
        self.store = Workspace.open(self.folder / ".freshbench")
        self.as_built = self.store.tasks()
        return self

    def __exit__(self, *_):
        clean(self.store, all_images=True)

    def reset(self):
        self.decisions.unlink(missing_ok=True)
        shutil.rmtree(self.store.releases, ignore_errors=True)
        for task in self.as_built:
            self.store.save(task)
        return self

    def run(self, *args, **options):
        """An editor and /dev/stdin need a process of their own."""
        runner = commands if "env" in options or "-" in args else in_process
        return runner.freshbench(*args, cwd=self.folder, **options)

    def json(self, command, *args, **options):
        return json.loads(self.run(command, "--json", *args, **options).stdout)

    def build(self, *settings, **options):
        (self.folder / "freshbench.toml").write_text("\n".join([*settings, SETTINGS]))
        return self.json("build", **options)

    def task(self, commit):
        return next(task for task in self.json("list", "--all") if task["fix_commit"] == commit)

    def outcome(self, commit):
        task = self.task(commit)
        return task["status"], task["reason"]

    def published(self, version):
        path = self.json("publish", version)["path"]
        card = (self.folder / path / "README.md").read_text()
        return [task["id"] for task in json.loads((self.folder / path / "manifest.json").read_text())["tasks"]], card
