from hypothesis import given
from hypothesis import strategies as st

from freshbench.formats.markdown import join_blocks, parse_blocks, sentences

MARKDOWN = st.lists(
    st.sampled_from(["word", "Word", ". ", ":", "\n", "\n\n", "    ", "- ", "1. ", "> ", "# ", "```", "`", "**", "\r"]),
    max_size=25,
).map("".join)


@given(MARKDOWN)
def test_sentences_join_to_their_text(text):
    assert "".join(sentences(text)) == text


@given(MARKDOWN)
def test_blocks_lose_no_word_that_stands_above_some_text(text):
    whole = f"{text}\n\nThe end."
    kept = [block for block in parse_blocks(whole) if block.kind != "heading"]
    assert "".join(block.text for block in parse_blocks(whole)).count("ord") == whole.count("ord")
    assert join_blocks(kept).count("ord") == "".join(block.text for block in kept).count("ord")
