from hypothesis import given
from hypothesis import strategies as st

from freshbench.screen.ngrams.excerpt import excerpt
from freshbench.screen.ngrams.grams import gram_set
from freshbench.screen.ngrams.scan import find_sources

texts = st.lists(st.sampled_from([b"a", b"b"]), max_size=14).map(b" ".join)


@given(st.lists(texts, max_size=4), st.lists(texts, max_size=6))
def test_each_gram_goes_to_the_first_document_that_holds_most_of_its_set(fixes, documents):
    held = [set(gram_set([text]).tolist()) for text in documents]
    found = find_sources([gram_set([fix]) for fix in fixes], enumerate(documents))
    for fix, sources in zip(fixes, found, strict=True):
        own = set(gram_set([fix]).tolist())
        expected = {}
        for number in sorted(range(len(held)), key=lambda number: -len(held[number] & own)):
            for gram in held[number] & own:
                expected.setdefault(gram, number)
        assert {gram: source.document for source in sources for gram in source.grams.tolist()} == expected


def test_documents_are_found_in_every_batch():
    documents = [b"filler " * 9000 + b"own words of %d" % number for number in range(9)]
    found = find_sources([gram_set([b"own words of %d" % n]) for n in range(9)], enumerate(documents))
    assert [[source.document for source in sources] for sources in found] == [[n] for n in range(9)]


def test_an_excerpt_is_the_densest_passage_and_is_bounded():
    passage = b"".join(b"line %d \xff %s\n" % (number, b"x" * 500) for number in range(50))
    line, text = excerpt(b"a b c d\n" + b"other\n" * 9 + passage, gram_set([b"a b c d", passage]))
    assert line == 11
    assert text.startswith("line 0 \ufffd")
    assert [len(row) for row in text.split("\n")] == [200] * 20
