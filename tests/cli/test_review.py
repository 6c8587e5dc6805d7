"""Held tasks, decisions and `statement_command`, on one real build."""

import json
import shlex
import sys

import psutil
import pytest

from freshbench.model.errors import InputError
from freshbench.pipeline.review import record_decision
from freshbench.store import Workspace
from support.desk import Desk
from support.repos import Repo
from support.sandboxes import BEFORE
from support.statements import CORE, FIXED, GOOD, TEST, TESTS

pytestmark = pytest.mark.builds
LEAKY = f"{GOOD}\n\nWrite `return text[: max(width, 0)].rstrip()`."


class Statements(Desk):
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
    with Statements(tmp_path_factory.mktemp("desk")) as desk:
        yield desk


@pytest.fixture
def desk(built):
    return built.reset()


def test_a_thin_task_is_held_with_its_evidence_and_not_published(desk):
    [held] = desk.json("review")
    assert (held["fix_commit"], held["reason"]) == (desk.thin, "thin_statement")
    assert all(text in desk.run("review", "--list").stdout for text in ("distinct keywords", "test_negative_width"))
    good = desk.task(desk.good)
    assert "- `pkg.pad.pad(text, width)`: a new function" in good["problem_statement"]
    assert desk.published("held")[0] == [good["id"]]


def test_decisions_survive_a_rebuild_and_the_card_counts_an_approval(desk):
    desk.run("review", desk.thin[:8], "--approve")
    desk.run("review", desk.good, "--reject", "--note", 'Too "easy"\\')
    assert desk.build()["rejected"] == {"maintainer": 1, "no_source": 1}
    assert 'Too "easy"\\' in desk.run("show", desk.good).stdout
    ids, card = desk.published("approved")
    assert ids == [desk.task(desk.thin)["id"]]
    assert "1 approved after review" in card
    desk.run("review", desk.thin, desk.good, "--reset")
    assert [desk.fate(desk.thin), desk.fate(desk.good)] == [("held", "thin_statement"), ("accepted", None)]


def test_a_published_task_returns_when_its_rejection_is_taken_back(desk):
    [good] = desk.published("v1")[0]
    desk.run("review", desk.thin, "--approve")
    desk.run("review", desk.good, "--reject")
    assert good not in desk.published("v2")[0]
    desk.run("review", desk.good, "--reset")
    assert good in desk.published("v3")[0]
    assert "anchor is not the same" in desk.run("diff", "v1", "v3").stdout


def test_a_rewrite_passes_the_same_gates(desk):
    leak = desk.run("review", desk.thin, "--statement", "-", "--approve", stdin=LEAKY, status=1).stdout
    assert "a line of the fix: return text[: max(width, 0)].rstrip()" in leak
    assert desk.fate(desk.thin) == ("held", "statement_leak")
    desk.run("review", desk.thin, "--statement", "-", stdin="Mend it.", status=1)
    assert desk.fate(desk.thin) == ("held", "thin_statement")

    (desk.folder / "better.md").write_bytes(f"\ufeff{GOOD}  \r\n\r\nNothing else.\r\n".encode())
    desk.run("review", desk.thin, "--statement", "better.md")
    desk.build()
    task = desk.task(desk.thin)
    assert (task["status"], task["statement_sources"]) == ("accepted", ["maintainer"])
    assert task["problem_statement"] == f"{GOOD}\n\nNothing else."


def test_a_file_edited_by_hand_counts_at_publishing_and_a_plain_approval_lifts_no_leak(desk):
    entry = f"[[decisions]]\ncommit = '{desk.thin[:9].upper()}'\nVerdict = 'Approved'\n"
    desk.decisions.write_text(f"{entry}statement = '''{LEAKY}'''\n")
    assert len(desk.published("leaky")[0]) == 1
    assert desk.fate(desk.thin) == ("held", "statement_leak")
    desk.decisions.write_text(entry)
    assert len(desk.published("plain")[0]) == 2
    desk.decisions.unlink()
    assert "are gone" in desk.run("publish", "gone", status=2).stderr


def test_a_rejection_outlasts_a_rewrite_and_shows_as_soon_as_it_is_in_the_file(desk):
    desk.decisions.write_text(f"[[decisions]]\ncommit = '{desk.thin}'\nverdict = 'reject'\n")
    assert "No task is held" in desk.run("review", stdin="a\n").stdout
    desk.run("review", desk.thin, "--statement", "-", stdin=GOOD)
    assert desk.fate(desk.thin) == ("rejected", "maintainer")


def test_a_rejection_that_came_in_during_the_walk_is_not_overwritten(desk):
    store = Workspace.open(desk.folder / ".freshbench")
    [seen] = store.tasks("held")
    desk.decisions.write_text(f"[[decisions]]\ncommit = '{desk.thin}'\nverdict = 'reject'\n")
    with pytest.raises(InputError, match="has changed"):
        record_decision(store, seen, verdict="approve")


def test_a_rejection_with_a_wrong_hash_stops_publishing(desk):
    desk.decisions.write_text("[[decisions]]\ncommit = '0123456789'\nverdict = 'reject'\n")
    assert "Mend the hash" in desk.run("publish", "slip", status=2).stderr
    desk.decisions.write_text(desk.decisions.read_text() + "repo = 'acme/other'\n")
    assert len(desk.published("slip")[0]) == 1


def test_an_approval_is_of_the_statement_that_was_read(desk):
    desk.run("review", desk.thin, "--approve")
    desk.build("statement_command = 'echo Mend it.'")
    assert desk.fate(desk.thin) == ("held", "thin_statement")


def test_the_walk_shows_patches_survives_a_bad_editor_and_takes_an_edit(desk):
    failed = desk.run("review", stdin="what\np\ne\n", env={"VISUAL": "false"})
    assert "+    return text[: max" in failed.stdout
    assert ("exited with 1" in failed.stderr, "Still held: 1" in failed.stdout) == (True, True)
    editor = shlex.join(["sh", "-c", 'echo "$0" > "$1"', GOOD])
    assert "Still held: 0" in desk.run("review", stdin="E\n", env={"VISUAL": editor}).stdout
    assert desk.task(desk.thin)["problem_statement"] == GOOD


@pytest.mark.parametrize(("keys", "fate"), [("a\n", "accepted"), ("r\nUnclear\n", "rejected"), ("q\n", "held")])
def test_the_walk_records_an_answer(desk, keys, fate):
    desk.run("review", stdin=keys)
    assert desk.task(desk.thin)["status"] == fate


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
def test_a_bad_request_changes_nothing(desk, args, said):
    assert said in desk.run("review", *(arg.format(**vars(desk)) for arg in args), status=2).stderr
    assert not desk.decisions.exists()


def command(desk, script):
    (desk.folder / "writer.py").write_text(f"import json, sys\nasked = json.load(sys.stdin)\n{script}\n")
    return f"statement_command = {json.dumps(f'{sys.executable} writer.py {hash(script)}')}"


def test_a_writer_is_gated_and_asked_once(desk):
    script = f"print(asked['id'], file=open('asked', 'a'))\nprint({GOOD!r} if asked['doubts'] else asked['patch'])"
    for _ in range(2):
        desk.build(command(desk, script))
        assert [desk.fate(desk.thin), desk.fate(desk.good)] == [("accepted", None), ("held", "statement_leak")]
    assert len((desk.folder / "asked").read_text().split()) == 2
    assert desk.task(desk.thin)["statement_sources"] == ["command"]
    desk.build(command(desk, ""))
    assert [desk.fate(desk.thin), desk.fate(desk.good)] == [("held", "thin_statement"), ("accepted", None)]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("sys.exit('No credit left')", "No credit left"),
        ("import os; os.system('sleep 6007')", "did not end within"),
        ("while True: print('word ' * 999)", "printed more than"),
    ],
)
def test_a_writer_that_fails_is_an_error_and_never_an_acceptance(desk, script, said):
    assert desk.build(command(desk, script), "statement_seconds = 3", status=3)["errors"] == 2
    assert said in desk.run("show", desk.good).stdout
    assert not any(one.info["cmdline"] == ["sleep", "6007"] for one in psutil.process_iter(["cmdline"]))
    assert "is accepted" in desk.run("review", desk.thin, "--statement", "-", stdin=GOOD).stdout
