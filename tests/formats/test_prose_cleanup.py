import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.formats.prose_cleanup import strip_references, tidy


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Stop a hang (#470)", "Stop a hang"),
        ("Stop a hang (fixes #1, closes acme/project#2).", "Stop a hang."),
        ("Fix #357: Convert decorators", "Convert decorators"),
        ("Stop a hang, fixes GH-12.", "Stop a hang."),
        ("Stop a hang. Fixes #1 and #2.\n\nRefs: #3 #4", "Stop a hang."),
        ("It broke in commit 1a2b3c4d when sorting.", "It broke in [removed] when sorting."),
        ("- Keep order. :issue:`12` :pr:`13`", "- Keep order."),
        ("- Keep order. {issue}`12`, {pr}`13`", "- Keep order."),
        ("- Keep order ([#5](https://forge.invalid/a/b/pull/5))", "- Keep order"),
        ("Follow [the spec](https://spec.invalid/x).", "Follow the spec."),
        ("Follow `the spec <https://spec.invalid/x>`_.", "Follow the spec."),
        ("Keep order.\n\nSee https://forge.invalid/a/b/issues/5.", "Keep order."),
        ("Keep order\n\nSigned-off-by: A <a@b.invalid>\nCo-authored-by: B", "Keep order"),
        ("Keep order\n\n(cherry picked from commit 1a2b3c4d)", "Keep order"),
        ("[PROJ-4711] Keep order (bug 4711, AB#4711)", "Keep order"),
        ("Keep order (@fan) (thanks Łucja Fan)\n\nCredit: A Fan\n\nRegards,\nA Fan", "Keep order"),
        ("Keep order. See answers.example.io/q/4711.", "Keep order."),
        ("It fails in /home/fan/app.py.", "It fails in /home/user/app.py."),
        ('Parse `get("https://shop.invalid/a?b=1")`.', 'Parse `get("https://example.com/a?b=1")`.'),
        ("Keep order. Thanks to @fan!", "Keep order. Thanks to [removed]!"),
        ("Stop a hang (" + " ".join(f"#{n}" for n in range(60)) + " and so on)", "Stop a hang ( and so on)"),
    ],
)
def test_references_go_and_prose_stays(text, expected):
    assert strip_references(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "The @cached decorator defaced 1000000 rows with #ff0000 and 0x1a2b3c4d.",
        "Parse http://example.com/a and user@example.org as `handlers[0](event)` does.",
        "UTF-8, SHA-256, ed25519, 1e10000, `#123456`, `@media` and @property are read.",
        "Note: this fails.\n\n    [table]\n    key = 1",
    ],
)
def test_text_that_only_looks_like_a_reference_is_kept(text):
    assert strip_references(text) == text


REFERENCES = ["#4711", "a/b#4711", "GH-4711", "issue 4711", "a4711bcd", "https://x.invalid/4711", "u4711@x.invalid"]
WORDS = ["parser", "Fixes", "in", "see", "and", "(", ")", "-", "\n", ".", ",", "\0"]


@given(st.lists(st.sampled_from(REFERENCES + WORDS), max_size=12))
def test_no_reference_survives_and_no_other_word_is_lost(parts):
    text = strip_references(" ".join(parts))
    assert "4711" not in text
    assert "\0" not in text
    assert text.count("parser") == parts.count("parser")


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("Environment:\n\n- Linux\n- Python\n\nI expect nothing.", "I expect nothing."),
        ("- [x] Searched\n- [ ] I can help\n- [ ] It gives nothing", "- [ ] It gives nothing"),
        ("Hi, I expect nothing.", "I expect nothing."),
        ("### Test\n\n    shorten('a')", "### Test\n\n    shorten('a')"),
        ("A lone <!-- is cut.", "A lone <!-- is cut."),
        ("Note:\n" * 1500 + "It hangs.", "Note:\n\nIt hangs."),
    ],
    ids=lambda text: text[:12],
)
def test_a_report_keeps_what_it_asks_for(typed, kept):
    assert tidy(typed, lambda _: False, (), is_issue=True) == kept
