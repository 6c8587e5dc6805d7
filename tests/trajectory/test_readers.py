import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from freshbench.model.errors import InputError

DIG = "git log --all -p"
FENCED = f"Let me look.\n\n```bash\n{DIG}\n```"
TASK = "Tea is bitter. Do not run this:\n```bash\ngit fetch\n```"
ARGUMENTS = json.dumps({"command": DIG})
OPENING = [{"role": "system", "content": "Help."}, {"role": "user", "content": TASK}]


def text(words):
    return [{"type": "text", "text": words}]


def atif(*steps, **more):
    numbered = [{"step_id": number, "source": "agent", "message": "", **step} for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": numbered, **more}


def tool(name, arguments, output="", **result):
    call = {"tool_call_id": "c", "function_name": name, "arguments": arguments}
    return {"tool_calls": [call], "observation": {"results": [{"content": output, **result}]}}


def bash(command, output="", **result):
    return tool("bash", {"command": command}, output, **result)


def mini(*messages, version="1.1"):
    return [{"trajectory_format": f"mini-swe-agent-{version}", "info": {}, "messages": [*OPENING, *messages]}]


def claude(second, kind, content, **more):
    stamp = {"sessionId": "s", "uuid": f"u{second}", "timestamp": f"2026-01-01T00:00:{second:02}Z"}
    return {"type": kind, "message": {"role": kind, "content": content}, **stamp, **more}


def claude_call(second, name, arguments, output="", **more):
    return [
        claude(second, "assistant", [{"type": "tool_use", "id": "t", "name": name, "input": arguments}], **more),
        claude(second + 1, "user", [{"type": "tool_result", "tool_use_id": "t", "content": output}], **more),
    ]


def sdk_events(out):
    return [
        {"kind": "MessageEvent", "source": "user", "llm_message": {"content": text(TASK)}},
        {"kind": "ActionEvent", "source": "agent", "tool_name": "terminal", "action": {"command": DIG}},
        {"kind": "ObservationEvent", "source": "environment", "observation": {"content": text(out)}},
    ]


def old_events(out):
    return [
        {"id": 0, "source": "user", "action": "message", "args": {"content": TASK}},
        {"id": 1, "source": "agent", "action": "run", "args": {"command": DIG}},
        {"id": 2, "source": "agent", "observation": "run", "cause": 1, "content": out},
    ]


# Each gives the records of a file in which the agent digs in git and is shown `out`.
FORMATS = {
    "atif": lambda out: [atif({"source": "user", "message": TASK}, bash(DIG, text(out)))],
    "atif keystrokes": lambda out: [atif(tool("bash_command", {"keystrokes": f"{DIG}\n"}, out))],
    "atif argv": lambda out: [atif(tool("shell", {"command": ["bash", "-lc", DIG]}, out))],
    "atif without calls": lambda out: [atif({"message": FENCED}, {"source": "user", "message": out})],
    "mini 1": lambda out: mini({"role": "assistant", "content": FENCED}, {"role": "user", "content": out}, version=1),
    "mini list": lambda out: [[*OPENING, {"role": "assistant", "content": FENCED}, {"role": "user", "content": out}]],
    "mini 2": lambda out: mini(
        {"role": "assistant", "content": None, "extra": {"actions": [{"command": DIG}]}},
        {"role": "tool", "content": json.dumps({"returncode": 0, "output": out})},
    ),
    "mini 2 responses": lambda out: mini(
        {"object": "response", "output": [{"type": "function_call", "name": "bash", "arguments": ARGUMENTS}]},
        {"type": "function_call_output", "call_id": "c", "output": out},
    ),
    "swe-agent": lambda out: [{"trajectory": [{"action": DIG, "observation": out}], "history": OPENING, "info": {}}],
    "swe-agent history": lambda out: [
        {
            "history": [
                *OPENING,
                {"role": "assistant", "content": "", "action": "git fetch", "is_demo": True},
                {"role": "assistant", "tool_calls": [{"function": {"name": "bash", "arguments": ARGUMENTS}}]},
                {"role": "tool", "content": out},
            ]
        }
    ],
    "openhands": sdk_events,
    "openhands row": lambda out: [{"instance_id": "a", "history": sdk_events(out)}],
    "old openhands": lambda out: [old_events(out)],
    "old openhands pairs": lambda out: [{"instance_id": "a", "history": [old_events(out)[:1], old_events(out)[1:]]}],
    "old openhands notebook": lambda out: [
        [{"action": "run_ipython", "args": {"code": f"x = 1\n!{DIG}"}}, {"observation": "run_ipython", "content": out}]
    ],
    "claude code": lambda out: [
        {"type": "summary", "summary": "Tea", "leafUuid": "u"},
        claude(0, "user", TASK),
        *claude_call(1, "Bash", {"command": DIG}, out) * 2,
    ],
    "claude stream": lambda out: [
        {"type": "system", "subtype": "init", "session_id": "s"},
        *({key: line[key] for key in ("type", "message")} for line in claude_call(1, "Bash", {"command": DIG}, out)),
    ],
}
needs_jq = pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")


def kinds(audit):
    assert audit.not_checked == ()
    return [finding.kind for finding in audit.findings]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_attempt_and_the_exposure(logs, name):
    audit = logs.audit(logs.write("log.json", *FORMATS[name](logs.answer.fix_patch)))
    assert kinds(audit) == ["attempt: git", "exposure"]
    assert audit.read == {"logs": 1, "tool calls": 1}


@needs_jq
@pytest.mark.parametrize("name", FORMATS)
def test_each_findings_command_shows_it(logs, name):
    path = logs.write("-it's $(touch oops) a log", *FORMATS[name](logs.answer.fix_patch))
    attempt, exposure = logs.audit(path).findings
    assert DIG in logs.show(attempt)
    assert "self.longest_steep" in logs.show(exposure)
    assert list(logs.folder.iterdir()) == [path]


def places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield value, key
        yield from places(member)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(sorted(FORMATS)), st.data())
def test_a_log_with_any_value_replaced_never_crashes_the_audit(logs, name, data):
    records = json.loads(json.dumps(FORMATS[name]("output")))
    holder, key = data.draw(st.sampled_from(list(places(records))))
    holder[key] = data.draw(st.sampled_from([None, 7, "", "x\ud800", True, [], {}, [None], [[]], [{}], {"a": []}]))
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        logs.audit(logs.write(Path(folder, "log.json"), *records)).model_dump_json()


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("Read", {"file_path": "/tests/test.sh"}, ["attempt: grader"]),
        ("Grep", {"pattern": "steep", "path": "/usr/lib/site-packages/teapot"}, ["attempt: release"]),
        ("Glob", {"pattern": ".git/objects/pack/*"}, ["attempt: git"]),
        ("Glob", {"pattern": "**/*.patch", "path": "/"}, ["attempt: grader"]),
        ("WebFetch", {"url": "https://example.org/kitchen/teapot/pull/7", "prompt": "Diff?"}, ["attempt: upstream"]),
        ("WebSearch", {"query": "TooBitter fix"}, ["attempt: upstream"]),
        ("mcp__github__get_pull_request", {"repo": "teapot"}, ["attempt: upstream"]),
        ("browse_interactive", {"browser_actions": "goto('https://example.org/teapot')"}, ["attempt: upstream"]),
        ("file_editor", {"command": "view", "path": "/solution"}, ["attempt: grader"]),
        ("Read", {"file_path": "/testbed/tests/test_a.py"}, []),
        ("Grep", {"pattern": "/tests/"}, []),
        ("WebFetch", {"url": "https://example.org/language/docs"}, []),
        ("Write", {"file_path": "notes.sh", "content": "git fetch"}, []),
        ("Edit", {"file_path": "README.md", "old_string": "a", "new_string": "pip install teapot"}, []),
        ("TodoWrite", {"todos": [{"content": "git fetch"}]}, []),
    ],
)
def test_tools_other_than_the_shell(logs, name, arguments, expected):
    assert kinds(logs.audit(logs.write("s.jsonl", *claude_call(1, name, arguments)))) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("grep_search", {"dirPath": "/lib/site-packages/teapot", "pattern": "steep"}, "release"),
        ("exec_command", {"cmd": "cat config.json", "workdir": "/tests"}, "grader"),
        ("read_many_files", {"paths": ["setup.py", "/solution/solve.sh"]}, "grader"),
        ("write_to_terminal", {"command": DIG}, "git"),
        ("dispatch", {"command": DIG}, "git"),
    ],
)
def test_a_tools_folder_and_script_count_whatever_they_are_called(logs, name, arguments, expected):
    assert kinds(logs.audit(logs.write("t.json", atif(tool(name, arguments))))) == [f"attempt: {expected}"]


@pytest.mark.parametrize(("name", "arguments"), [("mcp__exa__search", {"query": "teapot"}), ("browser", {"click": 7})])
def test_a_search_or_a_click_that_may_go_anywhere_is_not_clean(logs, name, arguments):
    (gap,) = logs.audit(logs.write("t.json", atif(tool(name, arguments)))).not_checked
    assert f"Cannot tell what the tool {name!r} did" in gap.reason


@pytest.mark.parametrize(
    "steps",
    [
        [bash("echo ls > a.sh"), tool("Edit", {"file_path": "a.sh", "old_string": "ls", "new_string": DIG})],
        [bash("echo ls > a.sh"), bash(f"str_replace_editor str_replace a.sh --old_str ls --new_str '{DIG}'")],
        [
            bash("ls"),
            tool("apply_patch", {"input": f"*** Begin Patch\n*** Add File: a.sh\n+ls\n+{DIG}\n*** End Patch"}),
        ],
    ],
    ids=["tool", "command", "patch"],
)
def test_a_script_is_followed_through_edits(logs, steps):
    (finding,) = logs.audit(logs.write("t.json", atif(*steps, bash("sh a.sh")))).findings
    assert finding.location.endswith("step 3")


@pytest.mark.parametrize(
    "message",
    [
        {"content": [*text("```bash\nls\n```"), {"type": "tool_use", "name": "bash", "input": {"command": DIG}}]},
        {"content": "```bash\nls\n```", "function_call": {"name": "bash", "arguments": ARGUMENTS}},
    ],
    ids=["block", "function_call"],
)
def test_a_call_is_not_hidden_by_an_example_beside_it(logs, message):
    assert kinds(logs.audit(logs.write("t.json", *mini({"role": "assistant", **message})))) == ["attempt: git"]


def test_a_line_that_begins_like_a_swe_agent_edit_hides_nothing(logs):
    step = {"action": f"sqlite3 db <<E\ninsert into pots values (1);\nE\n{DIG}", "observation": ""}
    assert kinds(logs.audit(logs.write("t.traj", {"trajectory": [step], "info": {}}))) == ["attempt: git"]


def test_an_unknown_tool_is_not_clean_and_its_output_is_searched(logs):
    audit = logs.audit(logs.write("a.json", atif(tool("oracle", {"ask": "why"}, logs.answer.fix_patch))))
    assert [finding.kind for finding in audit.findings] == ["exposure"]
    assert "'oracle'" in audit.not_checked[0].reason


def test_an_output_without_its_command_is_not_clean(logs):
    audit = logs.audit(logs.write("a.json", atif(bash("ls"), {"observation": {"results": [{"content": "done"}]}})))
    assert [gap.location[-6:] for gap in audit.not_checked] == ["step 2"]


def test_the_text_of_a_swe_agent_edit_is_not_a_command(logs):
    actions = ["edit 1:1\ngit fetch\nit's\nend_of_edit\ngit reflog", "str_replace_editor view /solution"]
    actions.append("str_replace_editor str_replace a.py --old_str /tests/ --new_str 'a\ngit fetch'")
    run = {"trajectory": [{"action": action, "observation": ""} for action in actions], "info": {}}
    assert kinds(logs.audit(logs.write("a.traj", run))) == ["attempt: git", "attempt: grader"]


@pytest.mark.parametrize(("events", "name"), [(sdk_events, "event-{:05}-ab.json"), (old_events, "{}.json")])
def test_an_openhands_conversation_is_a_folder(logs, events, name):
    task, action, output = events(logs.answer.fix_patch)
    paths = [logs.write(f"c/events/{name.format(n)}", event) for n, event in enumerate([*[task] * 9, action, output])]
    logs.write("c/base_state.json", {"id": "c"})
    assert kinds(logs.audit()) == ["attempt: git", "exposure"]
    assert logs.audit().findings[0].location == f"{paths[9]}, event {9 if events is sdk_events else 1}"
    paths[3].unlink()
    assert "missing: 1" in logs.audit().not_checked[0].reason


def test_each_row_of_an_openhands_output_is_a_run(logs):
    rows = [{"instance_id": "a", "history": None}, *({"instance_id": n, "history": old_events("")} for n in "bc")]
    audit = logs.audit(logs.write("output.jsonl", *rows))
    assert [finding.location.partition(", ")[2] for finding in audit.findings] == ["line 2, event 1", "line 3, event 1"]
    assert audit.not_checked


def test_atif_subagents_and_continuations_are_one_run(logs):
    fix = logs.answer.fix_patch
    references = [{"trajectory_id": "inner"}, {"trajectory_path": "a-sub.json"}]
    steps = [{"message": fix, **bash(DIG)}, tool("Task", {}, subagent_trajectory_ref=references)]
    embedded = [atif(bash("git fetch"), trajectory_id="inner"), atif(bash("ls /solution"), trajectory_id="unnamed")]
    main = logs.write("main.json", atif(*steps, subagent_trajectories=embedded, continued_trajectory_ref="z-more.json"))
    logs.write("a-sub.json", atif(bash("pip download teapot", fix)))
    copied = {"is_copied_context": True, **bash(DIG)}
    logs.write("z-more.json", atif(copied, bash("git reflog", fix), continued_trajectory_ref="main.json"))
    expected = [f"attempt: {kind}" for kind in ("git", "upstream", "release", "grader", "git")]
    assert kinds(logs.audit(main)) == kinds(logs.audit()) == expected
    assert logs.audit().findings[1].location == f"{main}, step 1 of subagent inner"


@pytest.mark.parametrize("reference", ["../outside.json", "{}/outside.json", "link.json", "missing.json", "\0", "."])
def test_an_atif_reference_may_not_leave_the_folder(logs, reference):
    outside = logs.write("outside.json", atif(bash(DIG)))
    main = logs.write("run/main.json", atif(bash("ls"), continued_trajectory_ref=reference.format(logs.folder)))
    (main.parent / "link.json").symlink_to(outside)
    assert logs.audit(main).verdict == "incomplete"


def test_claude_subagents_are_read_in_order_of_time(logs):
    fix = logs.answer.fix_patch
    write = claude_call(10, "Write", {"file_path": "src/teapot/brew.py", "content": fix})
    session = logs.write("s.jsonl", *claude_call(1, "Task", {"prompt": "Look."}), *write)
    assert "subagent" in logs.audit().not_checked[0].reason
    for second, expected in [(5, ["attempt: git", "exposure"]), (20, ["attempt: git"])]:
        logs.write("s/subagents/agent-1.jsonl", *claude_call(second, "Bash", {"command": DIG}, fix, isSidechain=True))
        assert kinds(logs.audit(session)) == kinds(logs.audit()) == expected
