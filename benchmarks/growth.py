"""Time and memory at ten times the commits, and at ten times the tasks. The inputs are made up.

PYTHONPATH=tests python benchmarks/growth.py [COUNT]

The default COUNT of 300 ends at 3,000 tasks, which need 3 GB in the temporary folder.
"""

import json
import multiprocessing
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from freshbench.model.config import Config, RepoConfig
from freshbench.model.statement import Passage
from freshbench.model.task import parse_task
from freshbench.store import Workspace
from support.mining import mined_repos
from support.records import BASE_DIGEST, dated, store, with_part

START, CUTOFF = 1735689600, 1767225600
SAMPLE = Path(__file__).parents[1] / "tests/compatibility/samples/project/workspace/tasks/fb-e6b7d1b2776b.json"
TASKS_IN_REPO = 100
COMMANDS = ("status", "show fb-000007", "list", "publish v1", "publish v2", "verify v2")
# A child's peak starts at the size of its parent, so a small process starts each command.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def function(number):
    names = [f"v{random.getrandbits(24):x}" for _ in range(9)]
    signs = random.choices("+-*/%&|", k=8)
    lines = (
        f"    {a} = {b} {sign} {random.randrange(999)}\n" for a, b, sign in zip(names[1:], names, signs, strict=False)
    )
    return f"def f{number}({names[0]}):\n{''.join(lines)}    return {names[-1]}\n"


def commits(folder, count):
    """Half are before the cutoff. Each of the others is a candidate, which is mined and screened."""
    stream = ""
    for number in range(count):
        files = {
            f"lib/m{number % 50}.py": function(number),
            f"tests/test_{number % 50}.py": f"def test_{number}(): ...\n",
        }
        when = (START if number < count / 2 else CUTOFF) + 600 * number
        stream += f"commit refs/heads/main\ncommitter A <a@a.test> {when} +0000\ndata <<E\nAdd f{number}\nE\n"
        stream += "".join(f"M 644 inline {path}\ndata <<E\n{text}E\n" for path, text in files.items())
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder / "repo"], check=True)
    subprocess.run(["git", "-C", folder / "repo", "fast-import", "--quiet"], input=stream.encode(), check=True)
    config = Config(cutoff="2025", repos=(RepoConfig(source=str(folder / "repo")),))
    return lambda: mined_repos(Workspace.create(folder / "workspace"), config)


def click_sized(number):
    """A real record, grown to 200 KB. Each task of a repository has 2,000 tests, of which 5 are new."""
    repo, place = divmod(number, TASKS_IN_REPO)
    task = parse_task(json.loads(SAMPLE.read_bytes()))
    fix, tests = ("".join(f"+{line}\n" for line in (function(number) * n).splitlines()) for n in (5, 10))
    own = dated(f"fb-{number:06}", repo=f"acme/r{repo}")
    task = task.updated(id=own.id, repo=own.repo, passages=())
    task = with_part(task, "change", fix_commit=own.change.fix_commit, commits=own.change.commits)
    task = with_part(
        task,
        "candidate",
        fix_patch=f"--- /dev/null\n+++ b/src/spans/writing.py\n@@ -0,0 +1,50 @@\n{fix}",
        test_patch=f"--- /dev/null\n+++ b/tests/test_writing.py\n@@ -0,0 +1,100 @@\n{tests}",
        statement=function(number) * 4,
    )
    passages = [Passage(kind="issue", source=f"issue #{n}", text=function(n) * 5) for n in range(3)]
    mutants = [task.sensitivity.survivors[0].model_copy(update={"diff": function(n)}) for n in range(5)]
    task = with_part(task.updated(passages=tuple(passages)), "sensitivity", survivors=tuple(mutants))
    cases = range(5 * place, 5 * place + 2000)
    ids = [f"tests/test_r{repo}_{n // 100}.py::test_an_option_takes_its_default_from_a_map[case-{n}]" for n in cases]
    runs = [run.model_copy(update={"seconds": random.random()}) for run in task.validation.runs]
    task = with_part(task, "validation", fail_to_pass=tuple(ids[-5:]), pass_to_pass=tuple(ids[:-5]), runs=tuple(runs))
    lock = "".join(f"r{repo}-{n}==1.{place // 10} --hash=sha256:{BASE_DIGEST}\n" for n in range(200))
    environment = task.snapshot.environment.model_copy(update={"lock": lock})
    layers = [layer.model_copy(update={"digest": BASE_DIGEST, "size": number}) for layer in task.snapshot.stack.layers]
    return with_part(task, "snapshot", environment=environment, stack=own.snapshot.stack.plus(*layers))


def measure_commands(count):
    """The CPU time and the peak memory of each command, with its start-up."""
    random.seed(count)
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace.create(Path(folder, ".freshbench"))
        for number in range(count):
            store(workspace, click_sized(number))
        for command in COMMANDS:
            metered = [sys.executable, "-c", METER, sys.executable, "-m", "freshbench", *command.split()]
            yield tuple(map(float, subprocess.check_output(metered, cwd=folder).split()))


def measure_mining(count):
    """In a new process, which has first done a little of the same, so that imports do not count."""
    random.seed(count)
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as folder:
        commits(Path(small), 10)()
        work, started = commits(Path(folder), count), time.monotonic()
        work()
        return time.monotonic() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def report(what, few, many):
    print(f"{what}: {few[0]:.1f} to {many[0]:.1f} s, {few[1]:.0f} to {many[1]:.0f} MB", flush=True)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 300
    sizes = count, 10 * count
    for command, few, many in zip(COMMANDS, *map(measure_commands, sizes), strict=True):
        report(f"{command}, {count} to {10 * count} tasks", few, many)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        report(f"mining, {count} to {10 * count} commits", *(pool.apply(measure_mining, (size,)) for size in sizes))
