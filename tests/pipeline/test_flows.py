"""flows/prefect.yaml, on a real Prefect server with a real worker."""

import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

from support.quarters import copy_of
from support.servers import free_port, serving

pytestmark = pytest.mark.builds
FLOWS = Path(__file__).parents[2] / "flows"
PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]


def first_row(page, heading):
    header, _, row = page[page.index(heading) :].split("\n")[2:5]
    return [(name.strip(), int(cell)) for name, cell in zip(header.split("|")[1:-1], row.split("|")[1:-1], strict=True)]


def test_the_deployed_flows_run_and_leave_their_pages(quarters, tmp_path, own_prefect_server):
    workspace, port = copy_of(quarters, tmp_path / "workspace"), free_port()
    url = f"http://127.0.0.1:{port}/api"
    env = {
        **os.environ,
        "PREFECT_HOME": str(tmp_path),
        "PREFECT_API_URL": url,
        "PWD": str(FLOWS),
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
        "FRESHBENCH_WORKSPACE": str(workspace.root),
    }

    def prefect(*args):
        done = subprocess.run([*PREFECT, *args], cwd=FLOWS, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    def post(path, **body):
        # The server answers 503 while its database is locked, and Prefect's own client then asks again too.
        replies = (httpx.post(f"{url}/{path}", json=body, trust_env=False, timeout=60) for _ in range(10))
        return next(reply for reply in replies if reply.status_code != 503).raise_for_status().json()

    with serving([*PREFECT, "server", "start", f"--port={port}", "--no-ui"], f"{url}/health", env=env):
        prefect("work-pool", "create", "freshbench", "--type=process")
        prefect("deploy", "--all")
        deployments = {one["name"]: one["id"] for one in post("deployments/filter")}
        runs = {}
        for name, months in (("quarterly", {3, 6, 9, 12}), ("monthly", set(range(1, 13)))):
            # The scheduler makes the run. Only its hour is moved.
            while not (due := post("flow_runs/filter", deployments={"id": {"any_": [deployments[name]]}})):
                time.sleep(0.5)
            assert due[0]["auto_scheduled"]
            assert datetime.fromisoformat(due[0]["expected_start_time"]).month in months
            state = {"type": "SCHEDULED", "state_details": {"scheduled_time": datetime.now(UTC).isoformat()}}
            post(f"flow_runs/{due[0]['id']}/set_state", state=state, force=True)
            runs[name] = due[0]["id"]
        for name, after in (("slice", "2026-06"), ("empty", "2026-12")):
            runs[name] = post(f"deployments/{deployments['on-request']}/create_flow_run", parameters={"after": after})[
                "id"
            ]
        prefect("worker", "start", "--pool=freshbench", "--run-once")
        update = post(f"deployments/{deployments['on-demand']}/create_flow_run")["id"]
        prefect("worker", "start", "--pool=freshbench", "--run-once")
        states = {one["id"]: one["state_type"] for one in post("flow_runs/filter")}
        pages = {one["flow_run_id"]: one["data"] for one in post("artifacts/filter") if one["type"] == "markdown"}

    assert [states[run] for run in runs.values()] == ["COMPLETED"] * 3 + ["FAILED"]
    assert len(list(workspace.releases.iterdir())) == 4
    assert first_row(pages[runs["quarterly"]], "## Release")[:4] == [
        ("Tasks", 2),
        ("Anchor", 1),
        ("Frontier", 1),
        ("Holdout", 0),
    ]
    assert first_row(pages[runs["quarterly"]], "## Work") == [("Changes mined", 0), ("Built", 0), ("Revalidated", 2)]
    assert states[update] == "COMPLETED"
    assert "validated again: 2 of 2" in pages[runs["monthly"]]
    assert quarters.tasks["last"]["id"] in pages[runs["slice"]]
    assert "The slice is empty" in pages[runs["empty"]]
