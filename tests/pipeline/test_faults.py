"""Real faults. After each, the same command must finish the same release."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

import psutil
import pytest

from freshbench.git.mirror import open_mirror
from freshbench.host.leftovers import partial_in, sweep
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.record import Record
from freshbench.model.status import Reason
from freshbench.pipeline.clean import clean
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.sandbox import Job
from freshbench.sandbox.oci import LABEL
from freshbench.store import Workspace
from freshbench.store.cache import StepCache
from freshbench.store.files import write_file
from support.commands import COMMAND, as_json, freshbench
from support.faults import Process, containers, environment, leftovers, processes, started, wait_until
from support.quarters import SETTINGS, add, start
from support.sandboxes import require_docker

pytestmark = pytest.mark.builds
BUILD = ("build", "--publish=2026-Q1")


@pytest.fixture
def root(tmp_path):
    add(start(tmp_path / "lib"), "longest", "01-15")
    (tmp_path / "freshbench.toml").write_text(SETTINGS)
    return tmp_path / ".freshbench"


def digest(root):
    return json.loads((root / "releases/2026-Q1/manifest.json").read_text())["digest"]


def test_a_build_that_is_killed_at_each_stage_gives_the_same_release(root, tmp_path, quarters, own_prefect_server):
    stages = "repos/*", "prefect/server.log", "unpacked/.*.partial", "steps/validation/*.lock", "steps/audit/*.lock"
    for number, stage in enumerate(stages):
        with started(tmp_path, *BUILD) as process:
            wait_until(lambda stage=stage: any(root.glob(stage)), process)
            if "validation" in stage:
                assert as_json("status", cwd=tmp_path)["unfinished"] == 1
                assert "Another freshbench" in freshbench(*BUILD, cwd=tmp_path, status=2).stderr
            (os.kill if number % 2 else os.killpg)(process.pid, signal.SIGKILL)
    assert leftovers(tmp_path, root, docker=False)
    freshbench(*BUILD, cwd=tmp_path, env=environment(tmp_path))
    assert (digest(root), leftovers(tmp_path, root, docker=False)) == (digest(quarters.root), [])


def test_the_next_command_removes_the_container_of_a_killed_one_and_no_other(docker, root, tmp_path):
    hold = f"""
from freshbench.model.config import Limits
from freshbench.model.snapshot import Stack
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.sandbox import Job
from freshbench.store import Workspace
from pathlib import Path
stack = Stack.model_validate_json({docker.system.stack.model_dump_json()!r})
runtime_of(Workspace(Path({str(docker.workspace.root)!r})), "docker").run(stack, Job(["sleep", "600"], Limits()))
"""
    ours = docker.workspace.root
    with Process([COMMAND[0], "-c", hold]) as process:
        wait_until(lambda: [one for one in containers(ours) if one["State"] == "running"], process)
        runtime_of(docker.workspace, "docker")
        process.kill()
    assert len(containers(ours)) == 1
    runtime_of(docker.workspace, "docker")
    assert containers(ours) == []


def test_what_a_living_process_is_writing_is_not_swept(tmp_path):
    (ours := partial_in(tmp_path)).touch()
    write = f"import freshbench.host.leftovers as l, pathlib; l.partial_in(pathlib.Path({str(tmp_path)!r})).touch()"
    subprocess.run([COMMAND[0], "-c", write], check=True)
    assert len(list(tmp_path.iterdir())) == 2
    sweep(tmp_path)
    assert list(tmp_path.iterdir()) == [ours]


def test_the_locks_of_a_killed_git_do_not_stop_the_next(tmp_path):
    start(tmp_path / "lib")
    mirror = open_mirror(str(tmp_path / "lib"), tmp_path / "mirrors").repo.git_dir
    (mirror / "config.lock").touch()
    assert open_mirror(str(tmp_path / "lib"), tmp_path / "mirrors").tip


class Relay:
    """Passes bytes to and from our engine, until it is told to fall silent."""

    def __init__(self, path):
        self.address, self.is_silent, self.connections = f"unix://{path}", False, []
        self._engine = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            near, far = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
            far.connect(self._engine)
            self.connections += [near, far]
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target):
        with suppress(OSError):
            while (data := source.recv(2**16)) and not self.is_silent:
                target.sendall(data)
            if not self.is_silent:
                target.shutdown(socket.SHUT_WR)


@pytest.fixture
def relay(tmp_path_factory):
    require_docker()
    return Relay(tmp_path_factory.mktemp("relay") / "s")


def once_running(docker, act):
    def wait():
        while not (running := docker.runtime.api.containers(filters={"label": f"{LABEL}={docker.runtime.label}"})):
            time.sleep(0.05)
        act(running[0]["Id"])

    threading.Thread(target=wait, daemon=True).start()


def test_an_engine_that_falls_silent_is_an_error_and_not_a_wait(docker, relay, monkeypatch):
    once_running(docker, lambda _: setattr(relay, "is_silent", True))
    with monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", relay.address)
        patch.setenv("FRESHBENCH_ENGINE_SECONDS", "6")
        with pytest.raises(InfrastructureError, match="has not answered for 6 s"):
            runtime_of(docker.workspace, "docker").run(docker.system.stack, Job(["sleep", "600"], Limits()))
    assert docker.runtime.owned.clean() == 1


def test_a_container_that_is_killed_from_outside_gives_no_result(docker):
    once_running(docker, docker.runtime.api.kill)
    with pytest.raises(InfrastructureError, match="ended from outside"):
        docker.runtime.run(docker.system.stack, Job(["sleep", "600"], Limits()))


def test_ctrl_c_ends_a_build_that_waits_for_a_silent_engine(root, tmp_path, relay, monkeypatch, own_prefect_server):
    with monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", relay.address)
        process = started(tmp_path, *BUILD, "--runtime=docker")
    wait_until(lambda: any(root.glob("steps/snapshot/*.lock")), process)
    relay.is_silent = True
    process.send_signal(signal.SIGINT)
    # Far less than the engine is waited for.
    assert process.wait(40) == 130
    assert (processes(tmp_path), list((tmp_path / "tmp").iterdir())) == ([], [])
    clean(Workspace.open(root), all_images=True)


def test_a_local_sandbox_whose_first_process_is_killed_gives_no_result(local):
    def kill():
        while not (found := [one for one in psutil.Process().children(recursive=True) if is_sleeping(one)]):
            time.sleep(0.05)
        found[0].kill()

    def is_sleeping(process):
        with suppress(psutil.Error):
            return process.cmdline() == ["sleep", "60"]

    threading.Thread(target=kill, daemon=True).start()
    with pytest.raises(InfrastructureError, match="ended from outside"):
        local.runtime.run(local.system.stack, Job(["sleep", "60"], Limits()))


@pytest.mark.parametrize("end", ["kill -9 $$", "echo 'fatal: No space left on device' >&2; exit 128"])
def test_a_git_that_breaks_down_is_not_taken_to_say_that_a_file_is_absent(tmp_path, monkeypatch, end):
    repo = start(tmp_path / "lib").repository
    (tmp_path / "git").write_text(f"#!/bin/sh\n{end}\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(InfrastructureError, match=r"signal 9|disk is full"):
        repo.read("HEAD", "lib.py")


def test_clean_removes_what_a_container_that_has_gone_was_writing(tmp_path):
    workspace = Workspace.create(tmp_path)
    theirs = workspace.steps.folder / "lock/.p00000000-1-1.a.partial", workspace.repos / "a/objects/pack/tmp_pack_b"
    for path in (*theirs, ours := partial_in(tmp_path)):
        write_file(path, b"")
    clean(workspace, all_images=False)
    assert [path.exists() for path in (*theirs, ours)] == [False, False, True]


def test_a_rejection_for_lack_of_room_is_not_kept(tmp_path):
    def install():
        raise Rejection(Reason.ENVIRONMENT, "It does not install.", "OSError: [Errno 28] No space left on device")

    with pytest.raises(InfrastructureError, match="disk is full"):
        StepCache(tmp_path).once("step", 1, Record, install)
    assert StepCache(tmp_path).get("step", 1, Record) is None


def fill(root):
    """In pieces, since a request that no longer fits is undone whole."""
    with (root / "filler").open("ab", buffering=0) as filler:
        while free := (disk := os.statvfs(root)).f_bavail * disk.f_frsize:
            with suppress(OSError):
                os.posix_fallocate(filler.fileno(), filler.seek(0, 2), min(free, 2**24))


def test_a_build_goes_on_once_a_full_disk_has_room(root, tmp_path, quarters, own_prefect_server):
    root.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1500m", "freshbench", root], capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        for stage in ("prefect/server.log", "steps/validation/*.lock"):
            with started(tmp_path, *BUILD) as process:
                wait_until(lambda stage=stage: any(root.glob(stage)), process)
                while process.poll() is None:
                    fill(root)
                    time.sleep(0.02)
            fill(root)
            assert process.returncode == 3
            assert "room" in freshbench(*BUILD, cwd=tmp_path, status=3).stderr
            (root / "filler").unlink()
        freshbench(*BUILD, cwd=tmp_path, env=environment(tmp_path))
        assert (digest(root), leftovers(tmp_path, root, docker=False)) == (digest(quarters.root), [])
    finally:
        subprocess.run(["umount", "--lazy", root], check=True)
