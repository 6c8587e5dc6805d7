"""`freshbench screen`, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from freshbench.cli import app
from freshbench.cli.output import report
from freshbench.model.errors import FreshbenchError
from freshbench.release import publisher
from support.commands import COMMAND, freshbench
from support.corpora import ADDED, NEW, OLD, ROW, UNRELATED, diff, lines, written
from support.hub import NAME, hub
from support.records import accepted, with_part

SMALL = {"instance_id": "small-1", "patch": diff(OLD, OLD.replace("depth", "length"))}
# The hub's libraries read their address when they are imported, which is slow, so several commands share one process.
SEVERAL_COMMANDS = """
import json, sys
from support.in_process import freshbench
folder, commands = json.load(sys.stdin)
print(json.dumps([vars(freshbench(*line, cwd=folder, status=status)) for line, status in commands]))
"""


@pytest.fixture
def folder(tmp_path):
    written(tmp_path / "tasks.jsonl", lines(ROW, SMALL))
    written(tmp_path / "other.jsonl", lines(UNRELATED, OLD) + b"{broken\n")
    written(tmp_path / "copy/freight.py", NEW.replace("carrier", "\x1b[2Jcarrier"))
    return tmp_path


@pytest.fixture
def screen(folder, monkeypatch, capsys):
    """Run the command in this process, which saves loading Numba again. Return what it printed."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("FRESHBENCH_NO_REMOTE", "1")

    def main(args):
        try:
            app(["screen", "--jobs=1", *map(str, args)])
        except FreshbenchError as error:
            sys.exit(report(error))

    def run(*args, status=0):
        with pytest.raises(SystemExit) as end:
            main(args)
        printed = capsys.readouterr()
        assert end.value.code == status, printed
        return printed

    return run


def verdicts(rows):
    return [(row["instance_id"], row["verdict"]) for row in rows]


def test_a_copy_exits_with_1_and_is_shown_beside_the_task(folder, screen):
    done = screen("tasks.jsonl", "--corpus", "other.jsonl", "copy", status=1)
    assert any(line.count("def freight_quote") == 2 for line in done.out.splitlines())
    assert "copy/freight.py:8" in done.out
    assert "\x1b" not in done.out
    assert "not JSON, searched as plain text: 1, first other.jsonl:3" in done.err
    assert "False alarms: 0 of " in done.err
    assert (folder / ".freshbench/scans/hits.parquet").exists()


def test_json_has_a_verdict_and_the_corpora_for_each_task(folder, screen):
    rows = json.loads(screen("tasks.jsonl", "--corpus", "other.jsonl", "--hits", "h.parquet", "--json").out)
    assert verdicts(rows) == [(ROW["instance_id"], "clean"), ("small-1", "too_small")]
    assert [(row["matches"], len(row["corpora"][0]["digest"])) for row in rows] == [([], 32)] * 2
    assert (folder / "h.parquet").exists()


def test_a_release_is_both_tasks_and_a_corpus(folder, screen):
    task = with_part(accepted(), "candidate", fix_patch=ROW["patch"])
    published = publisher.publish([task], "1", folder / "releases").path
    assert verdicts(json.loads(screen(published, "--corpus", "copy", "--json", status=1).out)) == [(task.id, "exact")]
    [found, _] = json.loads(screen("tasks.jsonl", "--corpus", published, "--json", status=1).out)
    assert (found["verdict"], found["corpora"][0]["documents"]) == ("exact", 1)


def test_with_a_clone_its_old_code_is_no_overlap(folder, screen, repo):
    half = "".join(ADDED.splitlines(True)[:5])
    written(folder / "tasks.jsonl", lines(ROW | {"base_commit": repo.commit("Start", {"draft.py": half})}))
    assert "Without --repo" in screen("tasks.jsonl", "--corpus", repo.path, status=1).err
    screen("tasks.jsonl", "--corpus", repo.path, "--repo", repo.path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tasks.jsonl", "No corpus is given"),
        ("tasks.jsonl --corpus nothing.jsonl", "There is no corpus at 'nothing.jsonl'"),
        ("tasks.jsonl --corpus other.jsonl --corpus hf:acme/code", "FRESHBENCH_NO_REMOTE is set"),
        ("tasks.jsonl --corpus copy@2025", "is not a git repository"),
        ("tasks.jsonl --corpus .freshbench", "is a workspace"),
        ("tasks.jsonl --corpus copy --hits other.jsonl", "cannot be written"),
        ("other.jsonl --corpus copy", "other.jsonl"),
        ("copy --corpus copy", "neither a release nor a workspace"),
    ],
)
def test_a_wrong_call_names_its_cause(screen, line, cause):
    assert cause in screen(*line.split(), status=2).err


def test_a_dataset_is_streamed_and_not_read_twice(folder):
    files = {"train-0.jsonl": lines(UNRELATED), "train-1.jsonl": lines(OLD, NEW), "test.jsonl": lines(OLD)}
    line = "screen", "tasks.jsonl", "--json", "--corpus"
    with hub(files) as (address, downloads):
        env = {"HF_ENDPOINT": address, "HF_HOME": str(folder / "hf"), "HF_HUB_OFFLINE": "0"}
        [found, _] = json.loads(freshbench(*line, f"hf:{NAME}", status=1, cwd=folder, env=env).stdout)
        assert found["matches"][0]["location"].startswith(f"hf:{NAME}/default/train/1:2 ")
        assert found["corpora"][0]["documents"] == 4
        downloads.clear()
        statuses = {f"hf:{NAME}": 1, f"hf:{NAME}?split=test": 0, "hf:acme/none": 2}
        request = json.dumps([str(folder), [([*line, corpus], status) for corpus, status in statuses.items()]])
        child, tests = [sys.executable, "-c", SEVERAL_COMMANDS], Path(__file__).parents[1]
        printed = subprocess.check_output(child, input=request, text=True, cwd=tests, env={**os.environ, **env})
    again, split, missing = json.loads(printed)
    assert json.loads(again["stdout"])[0] == found
    assert "train-1.jsonl" not in downloads
    assert json.loads(split["stdout"])[0]["verdict"] == "clean"
    assert "Check its name" in missing["stderr"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(folder, ending):
    """One worker waits on a pipe that is never written to."""
    subprocess.run(["mkfifo", folder / "pipe"], check=True)
    line = [*COMMAND, "screen", "tasks.jsonl", "--corpus", "other.jsonl", "--corpus", "pipe", "--jobs", "2"]
    with psutil.Popen(line, cwd=folder, stderr=subprocess.DEVNULL) as command, (folder / "pipe").open("w"):
        workers = command.children()
        command.send_signal(ending)
        assert command.wait(60) in (130, -signal.SIGKILL)
        _, alive = psutil.wait_procs(workers, timeout=5)
        assert workers
        assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)


def test_a_pipe_is_a_corpus(folder):
    done = freshbench(
        "screen", "tasks.jsonl", "--corpus", "/dev/stdin", "--json", cwd=folder, status=1, stdin=lines(NEW).decode()
    )
    assert json.loads(done.stdout)[0]["verdict"] == "exact"
