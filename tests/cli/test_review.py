"""Held tasks, decisions, `statement_command` and `statement_model`, on one real build."""

import json
import shlex
import sys

import psutil
import pytest

from freshbench.model.errors import InputError
from freshbench.pipeline.review import record_decision
from freshbench.store import Workspace
from support.built_project import BuiltProject
from support.chat import chat_server, completion, in_turn
from support.repos import Repo
from support.sandboxes import BEFORE
from support.statements import CORE, FIXED, GOOD, TESTS

pytestmark = pytest.mark.builds
# It has no input that could be replaced, so it gives no example.
TEST = "def test_negative_width():\n    assert core.shorten(str(None), -True) == ''\n"
LEAKY = f"{GOOD}\n\nWrite `return text[: max(width, 0)].rstrip()`."


class Statements(BuiltProject):
    """One task is held and one accepted."""

    def __init__(self, folder):
        super().__init__(folder)
        repo = Repo(folder / "project")
        repo.commit("Start", {"pkg/__init__.py": "", "pkg/core.py": CORE, "tests/test_core.py": TESTS}, date=BEFORE)
        files = {"pkg/core.py": FIXED, "tests/test_core.py": TESTS + TEST}
        self.thin = repo.commit("Fix a bug (#31)", files, date="2026-02-02T00:00:00Z")
        files = {
            "pkg/pad.py": "def pad(text, width):\n    return text.ljust(width)\n",
            "tests/test_pad.py": "def test_pad():\n    from pkg.pad import pad\n    assert pad('a', 2) == 'a '\n",
        }
        message = "Offer a way to pad a short text with spaces on the right, up to a width"
        self.good = repo.commit(message, files, date="2026-02-03T00:00:00Z")
        self.other = repo.commit("Explain", {"README.md": "Words."}, date="2026-02-04T00:00:00Z")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with Statements(tmp_path_factory.mktemp("review")) as project:
        yield project


@pytest.fixture
def project(built):
    return built.reset()


def test_a_thin_task_is_held_with_its_evidence_and_not_published(project):
    [held] = project.json("review")
    assert (held["fix_commit"], held["reason"]) == (project.thin, "thin_statement")
    assert all(text in project.run("review", "--list").stdout for text in ("distinct keywords", "test_negative_width"))
    good = project.task(project.good)
    assert "- `pkg.pad.pad(text, width)`: a new function" in good["problem_statement"]
    assert project.published("held")[0] == [good["id"]]


def test_decisions_survive_a_rebuild_and_the_card_counts_an_approval(project):
    project.run("review", project.thin[:8], "--approve")
    project.run("review", project.good, "--reject", "--note", 'Too "easy"\\')
    assert project.build()["rejected"] == {"maintainer": 1, "no_source": 1}
    assert 'Too "easy"\\' in project.run("show", project.good).stdout
    ids, card = project.published("approved")
    assert ids == [project.task(project.thin)["id"]]
    assert "1 approved after review" in card
    project.run("review", project.thin, project.good, "--reset")
    assert [project.outcome(project.thin), project.outcome(project.good)] == [
        ("held", "thin_statement"),
        ("accepted", None),
    ]


def test_a_published_task_returns_when_its_rejection_is_taken_back(project):
    [good] = project.published("v1")[0]
    project.run("review", project.thin, "--approve")
    project.run("review", project.good, "--reject")
    assert good not in project.published("v2")[0]
    project.run("review", project.good, "--reset")
    assert good in project.published("v3")[0]
    assert "anchor is not the same" in project.run("diff", "v1", "v3").stdout


def test_a_rewrite_passes_the_same_gates(project):
    leak = project.run("review", project.thin, "--statement", "-", "--approve", stdin=LEAKY, status=1).stdout
    assert "a line of the fix: return text[: max(width, 0)].rstrip()" in leak
    assert project.outcome(project.thin) == ("held", "statement_leak")
    project.run("review", project.thin, "--statement", "-", stdin="Mend it.", status=1)
    assert project.outcome(project.thin) == ("held", "thin_statement")

    (project.folder / "better.md").write_bytes(f"\ufeff{GOOD}  \r\n\r\nNothing else.\r\n".encode())
    project.run("review", project.thin, "--statement", "better.md")
    project.build()
    task = project.task(project.thin)
    assert (task["status"], task["statement_sources"]) == ("accepted", ["maintainer"])
    assert task["problem_statement"] == f"{GOOD}\n\nNothing else."


def test_a_file_edited_by_hand_counts_at_publishing_and_a_plain_approval_lifts_no_leak(project):
    entry = f"[[decisions]]\ncommit = '{project.thin[:9].upper()}'\nVerdict = 'Approved'\n"
    project.decisions.write_text(f"{entry}statement = '''{LEAKY}'''\n")
    assert len(project.published("leaky")[0]) == 1
    assert project.outcome(project.thin) == ("held", "statement_leak")
    project.decisions.write_text(entry)
    assert len(project.published("plain")[0]) == 2
    project.decisions.unlink()
    assert "are gone" in project.run("publish", "gone", status=2).stderr


def test_a_rejection_outlasts_a_rewrite_and_shows_as_soon_as_it_is_in_the_file(project):
    project.decisions.write_text(f"[[decisions]]\ncommit = '{project.thin}'\nverdict = 'reject'\n")
    assert "No task is held" in project.run("review", stdin="a\n").stdout
    project.run("review", project.thin, "--statement", "-", stdin=GOOD)
    assert project.outcome(project.thin) == ("rejected", "maintainer")


def test_a_rejection_that_came_in_during_the_prompt_is_not_overwritten(project):
    store = Workspace.open(project.folder / ".freshbench")
    [seen] = store.tasks("held")
    project.decisions.write_text(f"[[decisions]]\ncommit = '{project.thin}'\nverdict = 'reject'\n")
    with pytest.raises(InputError, match="has changed"):
        record_decision(store, seen, verdict="approve")


def test_a_rejection_with_a_wrong_hash_stops_publishing(project):
    project.decisions.write_text("[[decisions]]\ncommit = '0123456789'\nverdict = 'reject'\n")
    assert "Correct the hash" in project.run("publish", "slip", status=2).stderr
    project.decisions.write_text(project.decisions.read_text() + "repo = 'acme/other'\n")
    assert len(project.published("slip")[0]) == 1


def test_an_approval_is_of_the_statement_that_was_read(project):
    project.run("review", project.thin, "--approve")
    project.build("statement_command = 'echo Mend it.'")
    assert project.outcome(project.thin) == ("held", "thin_statement")


def test_the_prompt_shows_patches_survives_a_bad_editor_and_takes_an_edit(project):
    failed = project.run("review", stdin="what\np\ne\n", env={"VISUAL": "false"})
    assert "+    return text[: max" in failed.stdout
    assert ("exited with 1" in failed.stderr, "Still held: 1" in failed.stdout) == (True, True)
    editor = shlex.join(["sh", "-c", 'echo "$0" > "$1"', GOOD])
    assert "Still held: 0" in project.run("review", stdin="E\n", env={"VISUAL": editor}).stdout
    assert project.task(project.thin)["problem_statement"] == GOOD


@pytest.mark.parametrize(("keys", "status"), [("a\n", "accepted"), ("r\nUnclear\n", "rejected"), ("q\n", "held")])
def test_the_prompt_records_an_answer(project, keys, status):
    project.run("review", stdin=keys)
    assert project.task(project.thin)["status"] == status


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--approve"], "Name the tasks"),
        (["{thin}", "--approve", "--reject"], "contradict"),
        (["{other}", "--approve"], "not a valid task"),
        (["{thin}", "nothing", "--approve"], "nothing"),
        (["{thin}", "--statement", "absent.md"], "absent.md"),
        (["{thin}", "--statement", "-"], "is empty"),
    ],
)
def test_a_bad_request_changes_nothing(project, args, said):
    assert said in project.run("review", *(arg.format(**vars(project)) for arg in args), status=2).stderr
    assert not project.decisions.exists()


def command(project, script):
    (project.folder / "writer.py").write_text(f"import json, sys\nasked = json.load(sys.stdin)\n{script}\n")
    return f"statement_command = {json.dumps(f'{sys.executable} writer.py {hash(script)}')}"


def test_a_writer_is_gated_and_asked_once(project):
    script = f"print(asked['id'], file=open('asked', 'a'))\nprint({GOOD!r} if asked['doubts'] else asked['patch'])"
    for _ in range(2):
        project.build(command(project, script))
        assert [project.outcome(project.thin), project.outcome(project.good)] == [
            ("accepted", None),
            ("held", "statement_leak"),
        ]
    assert len((project.folder / "asked").read_text().split()) == 2
    assert project.task(project.thin)["statement_sources"] == ["command"]
    project.build(command(project, ""))
    assert [project.outcome(project.thin), project.outcome(project.good)] == [
        ("held", "thin_statement"),
        ("accepted", None),
    ]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("sys.exit('No credit left')", "No credit left"),
        ("import os; os.system('sleep 6007')", "did not end within"),
        ("while True: print('word ' * 999)", "printed more than"),
    ],
)
def test_a_writer_that_fails_is_an_error_and_never_an_acceptance(project, script, said):
    assert project.build(command(project, script), "statement_seconds = 2", status=3)["errors"] == 2
    assert said in project.run("show", project.good).stdout
    assert not any(process.info["cmdline"] == ["sleep", "6007"] for process in psutil.process_iter(["cmdline"]))
    assert "is accepted" in project.run("review", project.thin, "--statement", "-", stdin=GOOD).stdout


@pytest.fixture
def chat():
    with chat_server() as chat:
        yield chat


def model(chat, name):
    return f"statement_model = '{name}'\nstatement_url = '{chat.url}'"


def test_a_model_is_announced_gated_named_and_asked_once(project, chat, monkeypatch):
    def answer(asked):
        task = json.loads(asked["messages"][1]["content"])
        return completion(GOOD if task["doubts"] else task["patch"])

    key, chat.answer = "sk-0123456789abcdef", answer
    monkeypatch.setenv("FRESHBENCH_STATEMENT_KEY", key)
    project.build(model(chat, "small-1"))
    said = project.run("build").stderr
    assert said.count("fix and hidden tests are sent to 127.0.0.1") == 1
    assert [request.key for request in chat.requests] == [f"Bearer {key}"] * 2
    assert [project.outcome(project.thin), project.outcome(project.good)] == [
        ("accepted", None),
        ("held", "statement_leak"),
    ]
    assert "model small-1" in project.run("show", project.thin).stdout
    assert "model small-1" in project.run("review", stdin="q\n").stdout
    assert "| model small-1: 1 |" in project.published("written")[1]
    assert not any(key.encode() in file.read_bytes() for file in project.folder.rglob("*.json"))
    assert key not in said


def test_a_build_that_reaches_its_limit_accepts_no_other_text_and_resumes(project, chat):
    text = "With a negative width or a short text, shorten() should give an empty string, and spaces fill the right."
    chat.answer = in_turn(completion(text, usage={"prompt_tokens": 900, "completion_tokens": 8000}))
    assert project.build(model(chat, "small-2"), "statement_token_limit = 16000", status=3)["errors"] == 1
    [waiting] = [commit for commit in (project.thin, project.good) if project.outcome(commit)[0] == "error"]
    assert project.outcome(waiting) == ("error", "statement_model failed")
    assert "statement_token_limit is reached" in project.run("show", waiting).stdout
    assert "This build used 8,900 tokens of small-2." in project.run("build").stderr
    assert len(chat.requests) == 2
    assert "## Interface" in project.task(project.good)["problem_statement"]


def test_a_maintainer_can_write_the_statement_that_a_model_did_not(project, chat):
    chat.answer = in_turn((401, {"error": "No key"}))
    assert project.build(model(chat, "small-3"), status=3)["errors"] == 2
    assert "status 401 (No key)" in project.run("show", project.good).stdout
    assert "is accepted" in project.run("review", project.thin, "--statement", "-", stdin=GOOD).stdout
