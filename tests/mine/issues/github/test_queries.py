"""Our queries against GitHub's rules on cost, and they and the fake against its real schema."""

import os
from pathlib import Path

import graphql
import pytest

from freshbench.mine.issues.github import queries
from freshbench.mine.issues.github.download import ITEMS_A_PAGE, POSTS_A_PAGE
from freshbench.mine.issues.github.merged_pulls import PULLS_A_PAGE
from support.github import SCHEMA

ROOT = Path(__file__).parents[4]
NAMED = os.environ.get("FRESHBENCH_GITHUB_SCHEMA")
MERGED = queries.merged_pulls_query("a/b", None, PULLS_A_PAGE)
POSTS = [queries.posts_query("a/b", [("c/d", 1)] * size) for size in range(1, POSTS_A_PAGE + 1)]
MORE = [
    queries.next_page_query(kind, "id", part, "cursor", ITEMS_A_PAGE)
    for kind, parts in (*queries.PARTS.items(), ("PullRequest", ["closes"]))
    for part in parts
]


@pytest.fixture(scope="module")
def real():
    """Once it is named, as CI does, a schema that is not there is a failure."""
    if not NAMED:
        pytest.skip("FRESHBENCH_GITHUB_SCHEMA does not name GitHub's schema")
    return graphql.build_schema(Path(NAMED).read_text(encoding="utf-8"), assume_valid=True)


def test_every_query_is_valid_at_github(real):
    for query in (MERGED, *POSTS, *MORE):
        document = graphql.parse(query.text)
        assert graphql.validate(real, document) == []
        declared = document.definitions[0].variable_definitions
        assert {each.variable.name.value for each in declared} == set(query.variables)
        assert not isinstance(graphql.get_variable_values(real, declared, query.variables), list)
    assert graphql.validate(real, graphql.parse(MERGED.text.replace("mergedAt", "mergeDate")))


def traits(schema):
    for name, kind in schema.type_map.items():
        yield name, type(kind).__name__
        for member in (*getattr(kind, "types", ()), *getattr(kind, "interfaces", ()), *getattr(kind, "values", ())):
            yield name, str(member)
        for field, definition in getattr(kind, "fields", {}).items():
            yield name, field, str(definition.type)
            for argument, given in getattr(definition, "args", {}).items():
                yield name, field, argument, str(given.type)


def test_the_fake_has_nothing_that_github_has_not(real):
    assert set(traits(SCHEMA)) - set(traits(real)) == set()


def cost(query):
    """Nodes and points. Each list takes one request for each of its parents, and a point is 100 requests."""
    operation, *fragments = graphql.parse(query.text).definitions
    nodes = requests = 0
    todo = [(operation, 1)]
    while todo:
        node, parents = todo.pop()
        if isinstance(node, graphql.FragmentSpreadNode):
            node = next(each for each in fragments if each.name.value == node.name.value)
        for first in (each.value for each in getattr(node, "arguments", None) or () if each.name.value == "first"):
            size = query.variables[first.name.value] if isinstance(first, graphql.VariableNode) else int(first.value)
            assert 1 <= size <= 100
            nodes, requests, parents = nodes + parents * size, requests + parents, parents * size
        todo += [(child, parents) for child in (node.selection_set.selections if node.selection_set else ())]
    return nodes, max(1, round(requests / 100))


def test_the_costs_are_those_in_the_docs():
    costs = [cost(MERGED), cost(POSTS[-1]), *{cost(query) for query in MORE}]
    assert costs == [(1100, 1), (4500, 2), (100, 1)]
    page = (ROOT / "docs/how-it-works/mining.md").read_text()
    assert [each for each in costs if f"| {each[0]:,} | {each[1]} |" not in page] == []
