"""Follow the Linux jobs of GitHub workflows, each with the plainest entries of its matrix."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import Any

from freshbench.ecosystems.python.ci import installers
from freshbench.ecosystems.python.ci.expressions import allows, is_true, resolve
from freshbench.ecosystems.python.ci.files import UNKNOWN, Files, items, scalars, text_of
from freshbench.ecosystems.python.ci.follow import Follower
from freshbench.ecosystems.python.ci.trace import Run, Script, Trace, is_unwanted, is_variant, service_cost
from freshbench.ecosystems.python.ci.variables import on_loopback
from freshbench.ecosystems.python.project import UNREADABLE, strings, table
from freshbench.ecosystems.python.system_packages import PORTS, service_of
from freshbench.model.snapshot import TESTBED

MAX_COMBINATIONS = 2000
ENTRIES_TRIED = 12
MAX_NESTING = 4
"""Of reusable workflows, and of composite actions."""
_WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
_COMMAND_INPUTS = ("run", "command")
"""Of the actions that retry a command or give it a display."""


def workflow_traces(files: Files) -> Iterator[Trace]:
    for path in filter(_WORKFLOW.fullmatch, files.project.files):
        triggers = files.yaml(path).get("on")
        if set(table(triggers) or strings(triggers)) != {"workflow_call"}:
            for trace in _workflow(files, path, {}, 0):
                if not re.search("push|pull_request|merge_group|workflow_call", str(triggers)):
                    trace.names.append("not for each change")
                yield trace


def _defaults(inputs: Any) -> dict[str, Any]:
    return {name: table(declared).get("default", "") for name, declared in table(inputs).items()}


def _workflow(files: Files, path: str, given: dict[str, Any], depth: int) -> Iterator[Trace]:
    workflow, stem = files.yaml(path), posixpath.basename(path).rpartition(".")[0]
    # Some projects call their only workflow "integration", as in CI.
    if depth > MAX_NESTING or is_variant(files, stem.lower().replace("integration", "")):
        return
    context = {
        "inputs": _defaults(table(workflow, "on", "workflow_call", "inputs")) | given,
        "github": {"workspace": TESTBED, "event_name": "pull_request"},
        "runner": {"os": "Linux", "arch": "X64"},
    }
    jobs, python = table(workflow, "jobs"), "py" + files.python.replace(".", "")
    for name, job in jobs.items():
        twin = re.sub(r"py3\d+", python, name)
        if is_unwanted(files, name) or (twin != name and twin in jobs):
            continue
        with suppress(*UNREADABLE):
            files.spend()
            for plainer, entry in _entries(files, resolve(table(job, "strategy").get("matrix"), context)):
                files.spend(str(job))
                for trace in _job(files, path, table(job), context | {"matrix": entry}, depth):
                    trace.names += [stem, name]
                    trace.plainer_entries += plainer
                    yield trace


def _entries(files: Files, matrix: Any) -> list[tuple[int, dict[str, Any]]]:
    """The plainest entries, each with the number of plainer ones.

    One that has the key UNKNOWN has further keys that the file does not tell.
    """
    axes = {key: items(values) for key, values in table(matrix).items() if key not in ("include", "exclude")}
    axes = {key: [files.python] if "py" in key.lower() and x == [UNKNOWN] else x for key, x in axes.items()}
    combinations = islice(product(*axes.values()), MAX_COMBINATIONS) if axes else []
    entries = [dict(zip(axes, values, strict=True)) for values in combinations]
    for excluded in filter(None, map(table, items(table(matrix).get("exclude")))):
        files.spend("-" * len(entries) * 20)
        entries = [entry for entry in entries if any(entry.get(key) != value for key, value in excluded.items())]
    added = []
    for more in filter(None, map(table, items(table(matrix).get("include")))):
        files.spend("-" * len(entries) * 20)
        matching = [entry for entry in entries if all(entry[key] == more[key] for key in more if key in axes)]
        for entry in matching:
            entry.update(more)
        added += [] if matching else [more]
    added = added[:MAX_COMBINATIONS]
    if not entries and not added:
        return [(0, {UNKNOWN: ""} if matrix else {})]

    def words(value: Any) -> list[str]:
        """The values, and the keys that are switched on."""
        if not isinstance(value, dict):
            return [str(value)]
        switched = [key for key, item in value.items() if str(item).lower() in ("true", "1", "y", "yes")]
        return switched + [word for item in value.values() if is_true(item) for word in words(item)]

    def plainness(entry: dict[str, Any]) -> tuple[int, ...]:
        found = words(entry)
        files.spend(" ".join(found) * 10)
        names_folder = any(word.strip("./") in (files.folder, posixpath.basename(files.folder)) for word in found)
        is_other_python = not any(re.search(rf"(?<![\d.]){files.python.replace('.', '.?')}(?!\w)", x) for x in found)
        is_unusual = any(is_unwanted(files, word) or re.search(r"-dev$|^git\+", word) for word in found)
        return is_unusual, not names_folder, service_cost(found), entry in added, is_other_python, len(found)

    ranked = sorted(((plainness(entry), entry) for entry in (*entries, *added)), key=lambda pair: pair[0])
    scores = [score for score, _ in ranked]
    return [(scores.index(score), entry) for score, entry in ranked[:ENTRIES_TRIED] if not score[0]]


def _job(files: Files, path: str, job: dict[str, Any], context: dict[str, Any], depth: int) -> Iterator[Trace]:
    if "uses" in job:
        called = files.find(".", text_of(job["uses"]))
        yield from _workflow(files, called, table(resolve(job.get("with"), context)), depth + 1)
        return
    if re.search("windows|macos", str(resolve(job.get("runs-on"), context)), re.IGNORECASE):
        return
    workflow, follower, at = files.yaml(path), Follower(files), Script("", path)
    for owner in (workflow, job):
        context = context | {"env": {name: found.value for name, found in at.env.items()}}
        services = {name: table(resolve(service, context)) for name, service in table(job, "services").items()}
        kinds = {name: service_of(text_of(service.get("image"))) for name, service in services.items()}
        ports = {name: {"ports": {PORTS[kind]: PORTS[kind]}} for name, kind in kinds.items() if kind}
        context["job"] = {"services": ports}
        at = at.setting(scalars(resolve(owner.get("env"), context)))
        folder = resolve(table(owner, "defaults", "run").get("working-directory"), context)
        at = replace(at, cwd=_folder(files, folder) if folder else at.cwd)
    for service in services.values():
        if text_of(service.get("image")):
            follower.need(at, installers.container(service["image"], scalars(service.get("env"))))
    _steps(follower, at, job.get("steps"), context, 0)
    events = follower.trace.events
    events[:] = [e._replace(at=on_loopback(e.at, services)) if isinstance(e, Run) else e for e in events]
    if follower.trace.runs:
        yield follower.trace


def _folder(files: Files, value: Any) -> str:
    return files.find(".", text_of(value)) or UNKNOWN


def _steps(follower: Follower, start: Script, steps: Any, context: dict[str, Any], depth: int) -> None:
    files = follower.files
    for step in map(table, items(steps)):
        files.spend(str(step))
        at = replace(start, env={**start.env, **follower.job_env})
        context = context | {"env": {name: found.value for name, found in at.env.items()}}
        if not allows(step.get("if"), context) or is_variant(files, text_of(step.get("name"))):
            continue
        step = resolve(step, context)
        at = at.setting(scalars(step.get("env")))
        action, inputs = text_of(step.get("uses")).partition("@")[0].lower(), scalars(step.get("with"))
        if action.startswith("./"):
            path = files.find(step["uses"], "action.yml", "action.yaml")
            inner = context | {"inputs": resolve(_defaults(files.yaml(path).get("inputs")), context) | inputs}
            if depth < MAX_NESTING:
                steps = table(files.yaml(path), "runs").get("steps")
                _steps(follower, replace(at, source=path, cwd="."), steps, inner, depth + 1)
        elif action == "actions/checkout" and "/" in inputs.get("repository", "") and "path" not in inputs:
            return  # The job tests another project.
        elif service := service_of(action):
            names = {"USER": "user(name)?", "PASSWORD": "password", "DB": "db|database"}
            pairs = product(names.items(), inputs.items())
            env = {f"POSTGRES_{key}": x for (key, form), (name, x) in pairs if re.search(rf"({form})$", name)}
            follower.need(at, installers.container(service, env))
        elif "apt" in action:
            follower.need(at, installers.system(inputs.get("packages", "").split()))
        else:
            text = text_of(step.get("run")) or next((inputs[name] for name in _COMMAND_INPUTS if name in inputs), "")
            folder = step.get("working-directory")
            follower.follow(replace(at, text=text, cwd=_folder(files, folder) if folder else at.cwd))
