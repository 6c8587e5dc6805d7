import gzip
import json
import os
import shutil

import pytest

from freshbench.model.errors import InputError
from freshbench.trajectory import audit_trajectories, json_records

CALL = {"type": "tool_use", "name": "Bash", "input": {"command": "git reflog # é"}}
LINE = json.dumps({"type": "assistant", "sessionId": "s", "message": {"content": [CALL]}}, ensure_ascii=False)
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf and blank lines": lambda text: f"\n \n{text}\n\n".replace("\n", "\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "stray bytes": lambda text: text.encode("latin-1"),
}
UNREADABLE = {
    "empty": (b"", "empty"),
    "empty list": (b"[]", "empty"),
    "prose": (b"Agent started\n", "not JSON"),
    "binary": (bytes(range(256)), "not JSON"),
    "other JSON": (b'{"resolved": true}', "Unknown format"),
    "cut short": (b'{\n"messages": [{"role": "user", ', "line 2: The JSON is damaged"),
    "deep": (b"[" * 100_000, "too deep"),
    "cut gzip": (gzip.compress(LINE.encode())[:-20], "compressed"),
    "wrong shape": (b'{"schema_version": "ATIF-v1.5", "steps": 3}', ".steps is not a list"),
    "no command": (b'[{"role": "assistant", "content": "<run>git fetch</run>"}]', "No command"),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("text", [LINE, json.dumps([json.loads(LINE)], indent=2)], ids=["lines", "document"])
def test_a_log_is_read_however_it_was_saved(logs, text, form):
    (logs.folder / "log").write_bytes(SAVED[form](text))
    audit = logs.audit()
    assert (len(audit.findings), audit.not_checked) == (1, ())
    assert not shutil.which("jq") or "git reflog" in logs.show(audit.findings[0])


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_log_is_an_error_alone_and_not_checked_among_others(logs, name):
    data, reason = UNREADABLE[name]
    (bad := logs.folder / "bad.json").write_bytes(data)
    with pytest.raises(InputError, match=reason) as raised:
        logs.audit(bad)
    assert str(bad) in raised.value.cause
    assert "Claude Code" in raised.value.remedy
    assert logs.audit(logs.log("ls")).verdict == "clean"
    assert logs.audit().verdict == "incomplete"


def test_a_missing_path_and_an_empty_folder_are_errors(logs):
    with pytest.raises(InputError, match="holds no log"):
        logs.audit()
    with pytest.raises(InputError, match="No such file"):
        logs.audit(logs.folder / "nothing")


def test_the_lines_around_a_damaged_one_are_read(logs):
    (logs.folder / "s.jsonl").write_text(f'{LINE}\n{LINE[:40]}\n{{"type": "user"}}\n{LINE}\n')
    audit = logs.audit()
    assert [finding.location[-6:] for finding in audit.findings] == ["line 1", "line 4"]
    assert sorted(gap.location[-6:] for gap in audit.not_checked if "damaged" in gap.reason) == ["line 2", "line 3"]


def test_a_log_is_read_after_leading_warnings(logs):
    (logs.folder / "s.txt").write_text(f"Warning: no terminal\n[debug] starting\n{LINE}\n")
    audit = logs.audit()
    assert [finding.location[-6:] for finding in audit.findings] == ["line 3"]
    assert [gap.reason for gap in audit.not_checked] == [
        "Lines before the first record are not JSON and were not read: 2."
    ]


def test_a_log_without_outputs_is_not_clean(logs):
    (logs.folder / "s.jsonl").write_text(f"{LINE}\n{LINE}\n".replace("git reflog", "ls"))
    assert [gap.reason for gap in logs.audit().not_checked] == [
        "Exposure was not checked: the log holds no output of any call."
    ]


def test_many_files_that_are_no_logs_take_one_entry_for_each_ending(logs):
    for number in range(20):
        folder = logs.log("ls", name=f"kitchen__teapot-{number}/run.traj.json").parent
        logs.write(folder / "report.json", {"resolved": True})
        (folder / f"{folder.name}.diff").write_text(logs.answer.fix_patch)
    logs.write("other-agent.json", {"turns": []})
    (logs.folder / "notes.md").write_text("Notes")
    (logs.folder / "cut.json").write_text('{"messages": [')
    named = folder / "report.json"
    audit = logs.audit(logs.folder, named)
    assert (audit.verdict, audit.read["logs"]) == ("incomplete", 20)
    listed = {gap.location.removeprefix(f"{logs.folder}/"): gap.reason for gap in audit.not_checked}
    assert "*.diff (20)" in listed.pop("kitchen__teapot-0/kitchen__teapot-0.diff and 19 more")
    assert "report.json (19), other-agent.json (1)" in listed.pop("kitchen__teapot-0/report.json and 19 more")
    assert sorted(listed) == ["cut.json, line 1", "kitchen__teapot-19/report.json", "notes.md"]


@pytest.mark.parametrize(
    ("limit", "rest"),
    [("MAX_RECORD_MB", " " * 2**21), ("MAX_FILE_MB", "\n" * 2**21), ("MAX_FILE_MB", "x\n" * 99)],
    ids=range(3),
)
def test_reading_stops_at_a_limit(logs, monkeypatch, limit, rest):
    monkeypatch.setattr(json_records, limit, 1)
    (logs.folder / "s.jsonl.gz").write_bytes(gzip.compress(f"{LINE}\n{rest}\n{LINE}".encode()))
    audit = logs.audit()
    assert len(audit.findings) == 1
    assert "stopped" in audit.not_checked[-1].reason


def test_links_and_pipes_in_a_folder_are_not_followed(logs):
    outside, inside = logs.log("git reflog", name="outside.json"), logs.log("ls", name="runs/a.json")
    for name, target in {"out": outside, "in": inside, "loop": "loop", "self": "."}.items():
        (inside.parent / name).symlink_to(target)
    os.mkfifo(inside.parent / "pipe")
    audit = logs.audit(inside.parent, inside)
    assert (audit.findings, audit.read["logs"]) == ((), 1)
    assert [os.path.basename(gap.location) for gap in audit.not_checked] == ["loop", "out", "pipe"]


def test_a_name_that_is_not_utf8_can_be_stored(logs):
    assert "attempt: git" in logs.run("git reflog", name="caf\udce9.json").model_dump_json()


def test_the_task_is_asked_for_by_its_best_name_first(logs):
    path = logs.log("ls", name="task__x1/agent/stem.traj.json")
    logs.write(path, {**json.loads(path.read_text()), "instance_id": "given"})
    asked = []
    assert audit_trajectories([logs.folder], asked.append).verdict == "incomplete"
    assert asked[0][:4] == ["given", "stem", "agent", "task__x1"]
    assert "task" in asked[0]
