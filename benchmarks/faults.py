"""Whether a build gives the same release after kills at random moments, and on a cluster that loses a worker.

    PYTHONPATH=tests python benchmarks/faults.py kills|cluster CONFIG WORKSPACE

WORKSPACE holds the release v1, built from CONFIG without a fault. CONFIG must set id_salt.
"""

import difflib
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from freshbench.model.task import ValidTask
from freshbench.pipeline.clean import clean
from freshbench.store import Workspace, load_config
from support.cluster import cluster
from support.commands import freshbench
from support.faults import environment, leftovers, started, wait_until

part, config, reference = sys.argv[1], Path(sys.argv[2]).absolute(), Path(sys.argv[3])
BUILD = "build", "--config", config, "--publish=v1"
KILLS, INTERRUPTS = 20, 6
# The file that shows that a stage has begun, and the longest wait after that.
STAGES = {
    ".freshbench": 0.5,
    ".freshbench/repos/*": 1,
    ".freshbench/steps/system": 1,
    ".freshbench/prefect/server.log": 4,
    ".freshbench/steps/lock": 3,
    ".freshbench/steps/packages": 3,
    ".freshbench/steps/validation": 12,
    ".freshbench/steps/statement": 1,
    ".freshbench/steps/battery": 8,
    ".freshbench/steps/sensitivity": 4,
    ".freshbench/steps/audit": 0.5,
    ".freshbench/releases/.*.partial": 0.02,
    ".freshbench/releases/v1": 0.05,
}


def outcome(root):
    def lists(task):
        return isinstance(task, ValidTask) and (task.validation.fail_to_pass, task.validation.pass_to_pass)

    verdicts = [(task.id, task.status, task.reason, lists(task)) for task in Workspace.open(root).tasks()]
    return verdicts, json.loads((root / "releases/v1/manifest.json").read_text())["digest"]


def evidence(root):
    """Its lines, without the measured times, which no digest covers."""
    texts = (json.dumps(json.loads(path.read_text()), indent=1) for path in sorted(root.glob("releases/v1/evidence/*")))
    return [line for text in texts for line in text.splitlines(True) if not re.match(r' *"(seconds|image)"', line)]


def compared(folder):
    root = folder / ".freshbench"
    (verdicts, digest), (wanted, published) = outcome(root), outcome(reference)
    left = leftovers(folder, root, docker=load_config(config).runtime != "local")
    print(f"same tasks and verdicts: {verdicts == wanted}; same digest: {digest == published}; left: {left}")
    if digest != published:
        sys.stdout.writelines(difflib.unified_diff(evidence(reference), evidence(root), n=2))
    clean(Workspace.open(root), all_images=True)


def kills(folder):
    """Each comes at a random time after a stage has begun, since a time after the start would miss the short ones.

    Every other kill takes the whole process group. Interrupts are timed.
    """
    random.seed(0)
    signals = [signal.SIGKILL] * KILLS + [signal.SIGINT] * INTERRUPTS
    random.shuffle(signals)
    while signals:
        (own := Path(tempfile.mkdtemp(dir=folder))).chmod(0o755)
        for stage, latest in STAGES.items():
            if signals:
                strike(own, stage, random.uniform(0, latest), signals)
        freshbench(*BUILD, cwd=own, env=environment(own))
        compared(own)


def strike(folder, stage, seconds, signals):
    """A signal is used up only if the build was still running."""
    with started(folder, *BUILD) as process:
        while process.poll() is None and not any(folder.glob(stage)):
            time.sleep(0.002)
        try:
            assert process.wait(seconds) == 0
            return
        except subprocess.TimeoutExpired:
            (os.kill if len(signals) % 2 else os.killpg)(process.pid, sent := signals.pop())
            since = time.monotonic()
    ended = f"status {process.returncode}, {time.monotonic() - since:.1f} s later"
    print(f"{sent.name} {seconds:.2f} s after {stage}: {ended}", flush=True)


def on_a_cluster(folder):
    with cluster(folder / "cluster", "one", "two") as made:
        with started(folder, *BUILD, "--scheduler", made.address) as process:
            wait_until(lambda: len(list(made.folder.glob("*/steps/validation/*.json"))) > 1, process)
            made.kill(next(made.folder.glob("*/steps/validation/*.json")).parents[2].name)
        sealed = {name: len(list(made.folder.glob(f"{name}/steps/snapshot/*.json"))) for name in ("one", "two")}
        print(f"status {process.returncode}; snapshots on each worker: {sealed}")
    compared(folder)


with tempfile.TemporaryDirectory() as temporary:
    {"kills": kills, "cluster": on_a_cluster}[part](Path(temporary))
