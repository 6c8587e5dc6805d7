import shlex
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.trajectory.executed_commands import ShellSession
from freshbench.trajectory.shell import TooComplex, parse

PIECES = [
    *"'\"`$()<>|&;\\\n #{}=-",
    "<<",
    "E",
    "\nE\n",
    "$(",
    "((",
    "git",
    "bash -c ",
    "eval ",
    "for x in ",
    "find -exec ",
]
SOUP = st.lists(st.sampled_from([*PIECES, "python -c ", "sudo ", "cat ", "./E", "tee "]), max_size=30).map("".join)


def words(script):
    return [command.words for command in parse(script)]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("a 1 && b || c; d & e | f\ng", [["a", "1"], ["b"], ["c"], ["d"], ["e"], ["f"], ["g"]]),
        ("""a 'x; y' "p | \\"q\\"" r\\ s $'t\\n'""", [["a", "x; y", 'p | "q"', "r s", "t\n"]]),
        ("a \\\n  b # c; d\ne#f", [["a", "b"], ["e#f"]]),
        ('a "$(b ")" $(c))" `d`', [["c"], ["b", ")", "$()"], ["d"], ["a", "$()", "$()"]]),
        ("diff <(a) <(b) 2>&1 >out", [["a"], ["b"], ["diff", "$()", "$()"]]),
        ("(a; b) && { c; }", [["a"], ["b"], ["{", "c"], ["}"]]),
        ("a $((1 << 2))\nb", [["a", "$((1 << 2))"], ["b"]]),
        ("a <<A <<-'B' | b\nit's\nA\n\t$(x)\n\tB\nc", [["a"], ["b"], ["c"]]),
        ("a <<E\n'$(b)' \\$(c)\nE", [["a"], ["b"]]),
        ('a "$(cat <<\'E\'\n) "\nE\n)"; b', [["cat"], ["a", "$()"], ["b"]]),
        ("a <<E\r\nx\r\nE\r\nb\r\n", [["a"], ["b"]]),
        ("a\nb 'never closed\nc", [["a"], ["b", "never closed\nc"]]),
    ],
)
def test_a_script_is_split_as_a_shell_would(script, expected):
    assert words(script) == expected


def test_redirections_are_kept_apart():
    (command,) = parse("sort <in >out 2>&1 <<< 'some text'")
    assert (command.words, command.reads, command.writes, command.stdin) == (["sort"], ["in"], ["out"], "some text")


@given(
    st.lists(st.lists(st.text() | SOUP, min_size=1, max_size=4), max_size=4), st.sampled_from([";", " && ", "|", "\n"])
)
def test_quoted_words_come_back(commands, separator):
    assert words(separator.join(map(shlex.join, commands))) == commands


@given(SOUP)
def test_nothing_in_a_quoted_here_document_is_a_command(body):
    assert words(f"cat <<'END' > file\n{body}\nEND\nls") == [["cat"], ["ls"]]


@given(SOUP)
def test_any_text_can_be_followed_and_hides_no_earlier_command(text):
    with suppress(TooComplex):
        assert next(iter(list(ShellSession().executed_commands(parse(f"git fetch\n{text}"))))).words == ["git", "fetch"]
