"""What both runtimes promise."""

import os
import socket
import threading
import time

import psutil
import pytest

from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.sandbox import Job


@pytest.fixture
def bash(either):
    def run(script, files=None, **limits):
        return either.runtime.run(either.system.stack, Job(["bash", "-c", script], Limits(**limits), files or {}))

    return run


def sleepers(seconds):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]]


def test_bytes_go_in_and_come_out_with_the_status(bash, either):
    data = bytes(range(256)) * 1000
    outcome = bash("cat '/job/a b/é'; echo oops >&2; exit 7", {"a b/é": data})
    assert (outcome.status, outcome.stdout, outcome.log, outcome.exceeded) == (7, data, "oops\n", None)
    assert outcome.isolation.runtime == either.runtime.name


def test_the_user_is_unprivileged_and_stays_so(bash):
    lines = bash("id -un; pwd; grep -E 'CapEff|NoNewPrivs' /proc/self/status").stdout.decode().split()
    assert lines == ["solver", "/testbed", "CapEff:", "0" * 16, "NoNewPrivs:", "1"]


def test_only_the_user_s_folders_are_writable_and_nothing_lasts(bash):
    folders = "/ /etc /usr/bin /opt /testbed /tmp /home/solver"
    assert bash(f"for d in {folders}; do touch $d/x && echo $d; done").stdout.split() == [
        b"/testbed",
        b"/tmp",
        b"/home/solver",
    ]
    assert bash("ls -A /testbed /tmp /home/solver | grep -cx x").stdout == b"0\n"


def test_nothing_of_the_host_is_visible(bash, monkeypatch, tmp_path):
    monkeypatch.setenv("HOST_SECRET", "hunter2")
    seen = bash(f"env; cat /proc/*/environ /proc/*/cmdline; ls -d {tmp_path} {os.getcwd()} && echo FOUND$?").stdout
    assert b"HOME=/home/solver" in seen
    assert b"hunter2" not in seen
    assert b"FOUND0" not in seen


def test_a_listener_on_the_host_cannot_be_reached(bash):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        socket.create_connection(("127.0.0.1", port)).close()
        assert "refused" in bash(f"echo hello > /dev/tcp/127.0.0.1/{port}").log
    assert bash("tail -n +2 /proc/net/route").stdout == b""


def test_time_is_limited_and_no_process_is_left(bash):
    outcome = bash("echo started; setsid sleep 6001 & sleep 6001", run_seconds=2)
    assert (outcome.exceeded, outcome.stdout) == ("time", b"started\n")
    assert psutil.wait_procs(sleepers("6001"), timeout=10)[1] == []


def test_a_job_that_closes_its_output_is_still_killed_at_the_time_limit(bash):
    outcome = bash("exec sleep 6003 >&- 2>&-", run_seconds=1)
    assert (outcome.exceeded, outcome.status) == ("time", 137)


def test_output_and_files_are_limited(bash):
    outcome = bash("yes", output_mb=1)
    assert outcome.exceeded == "output"
    assert len(outcome.stdout) <= 2**20
    assert int(bash("head -c 9M /dev/zero > big; stat -c %s big", output_mb=1).stdout) == 2**20


def test_memory_is_limited_over_all_processes(bash):
    hold = "perl -e 'vec($x, 100e6, 8) = 1; sleep 2; print 1'"
    script = f"for i in 1 2 3; do {hold} & done; wait"
    assert bash(script, memory_mb=1024).stdout == b"111"
    assert bash(script, memory_mb=250).stdout in (b"", b"1", b"11")


def test_processes_are_limited(bash):
    count = (
        "perl -e '$n = 0; while ($n < 100) { $p = fork; last unless defined $p; $p or sleep 9, exit; $n++ } print $n'"
    )
    assert bash(count).stdout == b"100"
    assert 0 < int(bash(count, processes=20).stdout) < 20


def test_stop_ends_a_running_job_without_a_result(either):
    runtime = runtime_of(either.workspace, either.runtime.name)

    def stop_once_started():
        deadline = time.monotonic() + 60
        while not sleepers("6002") and time.monotonic() < deadline:
            time.sleep(0.1)
        runtime.stop()

    threading.Thread(target=stop_once_started).start()
    with pytest.raises(InfrastructureError):
        runtime.run(either.system.stack, Job(["sleep", "6002"], Limits()))
    assert psutil.wait_procs(sleepers("6002"), timeout=10)[1] == []
