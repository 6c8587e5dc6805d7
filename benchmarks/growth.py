"""Time and memory at ten times the commits, and at ten times the tasks. The inputs are made up.

PYTHONPATH=tests python benchmarks/growth.py [COUNT]
"""

import multiprocessing
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from freshbench.model.config import Config, RepoConfig
from freshbench.pipeline.build.final_checks import without_near_duplicates
from freshbench.release import publisher
from freshbench.release.integrity import open_release
from freshbench.store import Workspace
from support.mining import mined_repos
from support.records import dated

START, CUTOFF = 1735689600, 1767225600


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


def tasks(folder, count):
    """They are listed, compared with each other, published and verified."""
    workspace = Workspace.create(folder / "workspace")
    for number in range(count):
        added = "".join(f"+{line}\n" for line in function(number).splitlines())
        patch = f"--- /dev/null\n+++ b/app.py\n@@ -0,0 +1,10 @@\n{added}"
        workspace.save(dated(f"t{number}", repo=f"acme/r{number // 20}", fix_patch=patch))
    return lambda: open_release(
        publisher.publish(without_near_duplicates(workspace.tasks()), "v1", workspace.releases).path
    )


def measured(make, count):
    """In a new process, which has first done a little of the same, so that imports do not count."""
    random.seed(count)
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as folder:
        make(Path(small), 10)()
        work, started = make(Path(folder), count), time.monotonic()
        work()
        return time.monotonic() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    for make in (commits, tasks):
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            few, many = (pool.apply(measured, (make, size)) for size in (count, 10 * count))
        sizes = f"{count} to {10 * count} {make.__name__}"
        print(f"{sizes}: {few[0]:.1f} to {many[0]:.1f} s, {few[1]:.0f} to {many[1]:.0f} MB")
