import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.model.errors import InputError
from freshbench.model.review_decision import Decision
from freshbench.store import Decisions

ONE, TWO = "a1" * 20, "b2" * 20
ENTRY = f'[[decisions]]\ncommit = "{ONE}"\n'
TEXT = st.text(st.sampled_from("ab '\"\\\n\r\t#[]=\x1b\x7fé\u2028"), max_size=30)


@given(TEXT, TEXT)
def test_any_text_comes_back_as_it_was_put(tmp_path_factory, statement, note):
    path = tmp_path_factory.mktemp("decisions") / "file.toml"
    decision = Decision(commit=ONE, verdict="reject", statement=f"x{statement}", note=note)
    Decisions(path).put(ONE, decision)
    assert Decisions(path).about(ONE) == decision


def test_comments_and_other_entries_stay(tmp_path):
    path = tmp_path / "file.toml"
    path.write_bytes(
        f'\ufeff# Ours\r\n\r\n[[Decisions]]\r\nCommit = "{ONE[:7]}" # why\r\nverdict = "reject"\r\n'.encode()
    )
    decisions = Decisions(path)
    decisions.put(TWO, Decision(commit=TWO, verdict="approve"))
    assert (decisions.about(ONE).verdict, decisions.about(TWO).verdict) == ("reject", "approve")
    decisions.put(TWO, None)
    assert Decisions(path).about(TWO) is None
    assert all(comment in path.read_text() for comment in ("# Ours", "# why"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"<<<<<<< HEAD\n{ENTRY}", "a merge may have left its marks"),
        (f'{ENTRY}verdict = "maybe"', "entry 1: verdict cannot be 'maybe'"),
        (f'{ENTRY}verdcit = "reject"', "unknown key verdcit"),
        (f'{ENTRY}reasons = ["dull"]', r"reasons\[1\] cannot be 'dull'"),
        ('[[decisions]]\nverdict = "reject"', "commit is missing"),
        ('[[decisions]]\ncommit = "a1"', "first 7 digits"),
        (f'{ENTRY}[[decisions]]\ncommit = "{ONE[:8]}"', "two entries"),
        (ENTRY.replace("decisions", "decision"), "not a list of decisions"),
        ("format = 99", "Upgrade freshbench"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, text, said):
    path = tmp_path / "file.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=said):
        Decisions(path)


def test_a_reset_leaves_each_comment_above_its_entry(tmp_path):
    path = tmp_path / "file.toml"
    first = f'{ENTRY}verdict = "reject"\n'
    path.write_text(f"# One\n{first}\n# Two\n{first.replace(ONE, TWO)}")
    Decisions(path).put(ONE, None)
    assert path.read_text() == f"# One\n{ENTRY}\n# Two\n{first.replace(ONE, TWO)}"
    assert [decision.commit for decision in Decisions(path)] == [TWO]
