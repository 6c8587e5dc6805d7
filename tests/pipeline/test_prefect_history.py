"""What a build leaves in its workspace's own Prefect server, and the UI on that history."""

import re
import shutil
import subprocess
from collections import Counter
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import sync_playwright

from support.commands import COMMAND, as_json
from support.quarters import SETTINGS, add, start

pytestmark = [pytest.mark.builds, pytest.mark.usefixtures("own_prefect_server")]
SALT = "a-secret-salt"


@contextmanager
def ui(folder):
    with subprocess.Popen([*COMMAND, "ui", "--no-browser"], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            yield url, process.stdout.readline().removeprefix("Password: ").strip()
        finally:
            process.kill()


def read(url, password, kind):
    auth = tuple(password.split(":"))
    return httpx.post(f"{url}/api/{kind}/filter", json={}, auth=auth, trust_env=False).raise_for_status().json()


def test_each_stage_is_a_task_run_and_the_history_is_kept(tmp_path):
    repo = start(tmp_path / "lib")
    add(repo, "longest", "01-15")
    useless = {"lib.py": "name = 'other'", "tests/test_name.py": "def test_name():\n    import lib\n"}
    repo.commit("Rename the library", useless, date="2026-01-20T12:00:00Z")
    (tmp_path / "freshbench.toml").write_text(re.sub(r"id_salt = .*", f'id_salt = "{SALT}"', SETTINGS))
    as_json("build", "--publish=1", cwd=tmp_path)
    valid, rejected = (task["id"] for task in as_json("list", "--all", cwd=tmp_path))
    assert as_json("build", cwd=tmp_path)["accepted"] == 1, "with nothing to compute, it leaves no flow run"
    as_json("clean", cwd=tmp_path)
    as_json("build", f"--commit={as_json('show', valid, cwd=tmp_path)['fix_commit']}", cwd=tmp_path)

    with ui(tmp_path) as (url, password):
        assert httpx.post(f"{url}/api/flow_runs/filter", json={}, trust_env=False).status_code == 401
        first, second = sorted(read(url, password, "flow_runs"), key=lambda run: run["start_time"])
        task_runs, artifacts = read(url, password, "task_runs"), read(url, password, "artifacts")
        page_text = look_at(url, password, first["id"])

    assert (first["state_type"], second["state_type"]) == ("COMPLETED", "COMPLETED")
    states = {run["name"]: run["state_name"] for run in task_runs if run["flow_run_id"] == first["id"]}
    assert Counter(name.split()[0] for name in states) == {
        **dict.fromkeys(["read-issues", "mine", "link-issues", "screen-history", "screen-releases"], 1),
        **dict.fromkeys(["prepare-base-systems", "decide", "publish"], 1),
        "seal": 2,
        "try-tests": 2,
        "validate": 2,
        "find-symptoms": 1,
        "write-statement": 1,
        "check-grader": 1,
        "audit": 1,
    }
    assert {name: state for name, state in states.items() if state != "Completed"} == {
        f"validate {rejected}": "Rejected"
    }
    assert f"check-grader {valid}" in states
    assert not any(run["name"].startswith("seal") for run in task_runs if run["flow_run_id"] == second["id"])

    pages = {artifact["key"]: artifact["data"] for artifact in artifacts if artifact["flow_run_id"] == first["id"]}
    assert "| Accepted | 1 |" in pages["freshbench-funnel"]
    assert re.search(rf"{rejected} .* rejected", pages["freshbench-candidates"])
    assert "## Release 1" in pages["freshbench-release"]
    assert not any(
        SALT.encode() in path.read_bytes() for path in (tmp_path / ".freshbench/prefect").glob("prefect.db*")
    )
    if page_text is not None:
        assert f"validate {rejected}" in page_text


def look_at(url, password, flow_run):
    """The text of a flow run's page, or None without a browser. The page may ask nothing of any other server."""
    if shutil.which("chromium") is None:
        return None
    elsewhere = []

    def refuse(route):
        elsewhere.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(lambda asked: not asked.startswith(url), refuse)
        page.goto(url)
        page.locator("input[type=password]").fill(password)
        page.keyboard.press("Enter")
        page.get_by_text("Active Work Pools").first.wait_for()
        page.goto(f"{url}/v2/runs/flow-run/{flow_run}")
        page.get_by_role("tab", name="Task Runs").click()
        page.get_by_text("check-grader").first.wait_for()
        text = page.inner_text("body")
    assert elsewhere == []
    return text


def test_a_damaged_history_does_not_stop_a_build(tmp_path):
    repo = start(tmp_path / "lib")
    repo.commit("Add a note", {"README": "A note."}, date="2026-01-15T12:00:00Z")
    (tmp_path / "freshbench.toml").write_text(SETTINGS)
    as_json("build", cwd=tmp_path)
    for path in (tmp_path / ".freshbench/prefect").glob("prefect.db*"):
        path.write_bytes(b"damaged" * 1000)
    repo.commit("Add another note", {"README": "Two notes."}, date="2026-01-16T12:00:00Z")
    assert as_json("build", cwd=tmp_path)["seen"] == 2
