import json
import re
import signal
import threading
from contextlib import ExitStack

import psutil
import pytest

from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.task import CandidateTask, ValidTask
from freshbench.pipeline.clean import clean
from freshbench.pipeline.executors.dask import connection
from freshbench.pipeline.executors.dask.connection import connect
from freshbench.pipeline.executors.dask.executor import Placement
from freshbench.store import Workspace
from support.cluster import certificates, cluster
from support.commands import as_json, freshbench
from support.faults import started, wait_until
from support.quarters import BODIES, SETTINGS, add, start
from support.servers import free_port, image_registry

pytestmark = pytest.mark.builds


def test_a_repository_stays_on_its_disk_until_it_is_worth_a_copy():
    placement = Placement()
    for item in ("a0", "a1", "a2", "a3", "a4", "a5", "b0", "b1", "c0"):
        placement.add(item, item[0])
    placement.join("one", ["b"])
    placement.join("two", [])
    assert [placement.take(disk) for disk in ("one", "two", "one", "one", "one")] == ["b0", "a0", "b1", "c0", "a1"]
    placement.join("three", [])
    assert [placement.take(disk) for disk in ("two", "three")] == ["a2", None]
    placement.leave("one")
    placement.leave("two")
    placement.put_back("a2", "a")
    assert [placement.take(disk) for disk in ("two", "three", "three")] == [None, "a2", "a3"]


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("cluster"), "one", "two") as made:
        yield made


def test_shards_are_scanned_on_the_workers_with_the_same_result(workers, tmp_path):
    added = "".join(f"+{line}\n" for line in BODIES["longest"].splitlines())
    row = {"instance_id": "t", "patch": f"--- /dev/null\n+++ b/a.py\n@@ -0,0 +1,7 @@\n{added}"}
    (tmp_path / "tasks.jsonl").write_text(json.dumps(row))
    for name, text in (("a", "x = 1\n"), ("b", BODIES["longest"])):
        (tmp_path / f"{name}.py").write_text(text)
    start(tmp_path / "lib")
    call = ("screen", "tasks.jsonl", "--corpus", "a.py", "b.py", "lib@2026", "--json")
    there = freshbench(*call, "--scheduler", workers.address, "--workspace=there", cwd=tmp_path, status=1)
    assert there.stdout == freshbench(*call, "--workspace=here", cwd=tmp_path, status=1).stdout
    assert "were scanned here: 1." in there.stderr


def test_workers_give_the_release_of_one_machine_though_one_is_killed(workers, quarters, tmp_path):
    add(start(tmp_path / "lib"), "longest", "01-15")
    (tmp_path / "freshbench.toml").write_text(SETTINGS)
    with started(tmp_path, "build", "--publish=2026-Q1", "--scheduler", workers.address) as process:
        wait_until(lambda: list(workers.folder.glob("*/steps/snapshot/*.json")), process)
        workers.kill(next(workers.folder.glob("*/steps/snapshot/*.json")).parents[2].name)
    assert process.returncode == 0
    assert len(list(workers.folder.glob("*/steps/snapshot/*.json"))) == 2
    digests = [
        json.loads((root / "releases/2026-Q1/manifest.json").read_text())["digest"]
        for root in (tmp_path / ".freshbench", quarters.root)
    ]
    assert digests[0] == digests[1]
    assert not (tmp_path / ".freshbench/steps/packages").exists()
    assert not list(workers.folder.glob("*/steps/interpreter")), "a worker must not choose its own build of Python"
    assert [one["status"] for one in as_json("grade", "--reference", "--runtime=local", cwd=tmp_path)] == ["resolved"]


def test_mining_runs_on_a_worker_and_is_cached_here(workers, tmp_path):
    repo = start(tmp_path / "notes")
    repo.commit("Add a note", {"README": "A note."}, date="2026-01-15T12:00:00Z")
    call = ("build", "notes", "--cutoff=2025", "--runtime=local", "--scheduler", workers.address)
    assert as_json(*call, cwd=tmp_path)["rejected"] == {"no_source": 1}
    (cached,) = (tmp_path / ".freshbench/steps/mined").glob("*.json")
    (theirs,) = workers.folder.glob(f"*/steps/mined/{cached.name}")
    theirs.unlink()
    assert as_json(*call, cwd=tmp_path)["rejected"] == {"no_source": 1}
    assert not list(workers.folder.glob(f"*/steps/mined/{cached.name}"))


def test_a_cluster_with_mutual_tls_admits_only_certificates_of_its_authority(tmp_path, monkeypatch):
    ours, theirs = certificates(tmp_path / "ours"), certificates(tmp_path / "theirs")
    # This client trusts the scheduler, so only the scheduler's own check can refuse it.
    (theirs / "ca.pem").write_bytes((ours / "ca.pem").read_bytes())
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 2)
    monkeypatch.setenv("FRESHBENCH_DASK_TLS", str(ours))
    with cluster(tmp_path / "cluster", "one", tls=ours) as made:
        repo = start(tmp_path / "notes")
        repo.commit("Add a note", {"README": "A note."}, date="2026-01-15T12:00:00Z")
        as_json("build", "notes", "--cutoff=2025", "--runtime=local", "--scheduler", made.address, cwd=tmp_path)
        assert list(made.folder.glob("one/steps/mined/*.json"))

        plain = made.address.replace("tls://", "tcp://")
        with pytest.raises(InputError, match="without TLS"), connect(plain):
            pass
        monkeypatch.setenv("FRESHBENCH_DASK_TLS", str(theirs))
        with pytest.raises(InfrastructureError, match="same authority"), connect(made.address):
            pass
        monkeypatch.setenv("FRESHBENCH_DASK_TLS", str(tmp_path / "absent"))
        with pytest.raises(InputError, match="cannot be read"), connect(made.address):
            pass
        monkeypatch.delenv("FRESHBENCH_DASK_TLS")
        with pytest.raises(InputError, match="needs a client certificate"), connect(made.address):
            pass
        with pytest.raises(InfrastructureError, match="does not answer"), connect(plain):
            pass


def test_layers_can_go_through_a_registry(tmp_path):
    add(start(tmp_path / "lib"), "first", "01-15")
    (tmp_path / "freshbench.toml").write_text(SETTINGS)
    with cluster(tmp_path / "cluster", "one") as workers, image_registry(tmp_path) as address:
        assert as_json("build", "--scheduler", workers.address, f"--via={address}/team/work", cwd=tmp_path)["accepted"]
    (task,) = Workspace.open(tmp_path / ".freshbench").tasks()
    stored = {path.parent.name for path in (tmp_path / "blobs").rglob("data")}
    assert {layer.digest for layer in task.snapshot.stack.layers[1:]} <= stored


def test_the_tasks_of_a_worker_that_keeps_failing_go_to_another(tmp_path):
    repo = start(tmp_path / "lib")
    for day, name in enumerate(("first", "last", "same"), 15):
        add(repo, name, f"01-{day}")
    (tmp_path / "freshbench.toml").write_text(SETTINGS)
    with cluster(tmp_path / "cluster") as made:
        for name in ("bad", "worse"):
            made.add_worker(name, UV_OFFLINE="1", UV_CACHE_DIR=str(tmp_path / "empty"))
        made.wait_for(2)
        failed = freshbench("build", "--scheduler", made.address, "--json", cwd=tmp_path, status=3)
        assert json.loads(failed.stdout)["errors"] == 3
        assert "gets no tasks" not in failed.stderr, "what fails everywhere is no fault of a worker"
        made.kill("worse")
        made.add_worker("good")
        made.wait_for(2)
        # The one that has the repository gets all three first.
        done = freshbench("build", "--scheduler", made.address, "--json", cwd=tmp_path)
        assert len(list(made.folder.glob("good/steps/validation/*.json"))) == 3
    assert "It failed 3 in a row" in done.stderr
    assert all(
        isinstance(task, ValidTask)
        for task in Workspace.open(tmp_path / ".freshbench").tasks()
        if isinstance(task, CandidateTask)
    )


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_end_of_a_build_ends_its_sandboxes_on_the_workers(workers, tmp_path, sent, status):
    repo = start(tmp_path / "lib")
    repo.commit("Wait", {"conftest.py": "import os\nos.system('sleep 54321')\n"}, date="2025-12-11T12:00:00Z")
    add(repo, "first", "01-15")
    (tmp_path / "freshbench.toml").write_text(SETTINGS)

    def sleepers():
        return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", "54321"]]

    with started(tmp_path, "build", "--scheduler", workers.address) as process:
        wait_until(sleepers, process)
        asleep = sleepers()
        process.send_signal(sent)
    assert process.returncode == status
    assert not psutil.wait_procs(asleep, timeout=20)[1]
    assert as_json("status", cwd=tmp_path)["unfinished"] == 1


def test_a_worker_without_the_runtime_gets_nothing(docker, tmp_path, monkeypatch):
    add(start(tmp_path / "lib"), "first", "01-15")
    (tmp_path / "freshbench.toml").write_text(SETTINGS)
    with monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
        made = ExitStack()
        address = made.enter_context(cluster(tmp_path / "cluster", "one")).address
    with made:
        done = freshbench("build", "--runtime=docker", "--scheduler", address, cwd=tmp_path, status=3)
    clean(Workspace.open(tmp_path / ".freshbench"), all_images=True)
    assert re.search(r"No worker can be used. The worker tcp:\S+ gets no tasks. No Docker engine", done.stderr)


def test_a_result_that_is_lost_with_its_worker_is_not_waited_for(tmp_path):
    with cluster(tmp_path, "one") as made, connect(made.address) as dask:
        future = dask.client.submit(bytes, 10, workers=list(dask.threads()))
        future.exception()
        made.processes["one"].send_signal(signal.SIGSTOP)
        threading.Timer(1, made.kill, ["one"]).start()
        with pytest.raises(OSError, match="has gone"):
            dask.result(future, dask.threads)


def test_a_wrong_address_is_refused_before_any_work(tmp_path):
    start(tmp_path / "lib")
    call = ("build", "lib", "--cutoff=2025")
    assert "not the address" in freshbench(*call, "--scheduler=http://127.0.0.1:1", cwd=tmp_path, status=2).stderr
    assert "not answer" in freshbench(*call, f"--scheduler=127.0.0.1:{free_port()}", cwd=tmp_path, status=3).stderr
    assert not (tmp_path / ".freshbench").exists()
