from hypothesis import given
from hypothesis import strategies as st

from freshbench.screen.ngrams.index import credit_documents, excerpt
from freshbench.screen.ngrams.tokens import ngram_set

texts = st.lists(st.sampled_from([b"a", b"b"]), max_size=14).map(b" ".join)


@given(st.lists(texts, max_size=4), st.lists(texts, max_size=6))
def test_each_ngram_goes_to_the_first_document_that_holds_most_of_its_set(fixes, documents):
    held = [set(ngram_set([text]).tolist()) for text in documents]
    found = credit_documents([ngram_set([fix]) for fix in fixes], enumerate(documents))
    for fix, sources in zip(fixes, found, strict=True):
        own = set(ngram_set([fix]).tolist())
        expected = {}
        for number in sorted(range(len(held)), key=lambda number: -len(held[number] & own)):
            for ngram in held[number] & own:
                expected.setdefault(ngram, number)
        assert {ngram: source.number for source in sources for ngram in source.ngrams.tolist()} == expected


def test_documents_are_found_in_every_batch():
    documents = [b"filler " * 9000 + b"own words of %d" % number for number in range(9)]
    found = credit_documents([ngram_set([b"own words of %d" % n]) for n in range(9)], enumerate(documents))
    assert [[source.number for source in sources] for sources in found] == [[n] for n in range(9)]


def test_an_excerpt_is_the_densest_passage_and_is_bounded():
    passage = b"".join(b"line %d \xff %s\n" % (number, b"x" * 500) for number in range(50))
    line, text = excerpt(b"a b c d\n" + b"other\n" * 9 + passage, ngram_set([b"a b c d", passage]))
    assert line == 11
    assert text.startswith("line 0 \ufffd")
    assert [len(row) for row in text.split("\n")] == [200] * 20
