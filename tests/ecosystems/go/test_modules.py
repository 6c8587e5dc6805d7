"""What is read from a Go repository without a sandbox: its modules, its toolchain and its tests."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.ecosystems import ecosystem_named
from freshbench.ecosystems.base import ChangeSetup, CommitTree
from freshbench.ecosystems.go.modules import GoModules, checksums, directives
from freshbench.model.config import Recipe

GO = ecosystem_named("go")
words = st.from_regex(r"[a-z][a-z0-9.-]{0,8}(/[a-z0-9]{1,4})?", fullmatch=True)


def tree_of(repo, files):
    commit = repo.commit("Files", files)
    return CommitTree(repo.repository, commit, GO.layout_finder(repo.repository)(repo.repository.entries(commit)))


@given(
    st.lists(st.tuples(words, words)), st.sampled_from(["", '"', "`"]), st.sampled_from(["", " // x (", "//y", "\r"])
)
def test_a_directive_reads_the_same_in_a_block_and_on_a_line(rows, quote, end):
    lines = [f"{quote}{module}{quote} {version}{end}\n" for module, version in rows]
    block = f"exclude (\n a v1\n)\nrequire ({end}\n{''.join(lines)}){end}\ngo 1.21\n"
    for text in (block, "".join(f"require {line}" for line in lines)):
        assert list(map(tuple, directives(text, "require"))) == rows


@given(st.text(alphabet='()"`/ \nreqw-@h1:v'))
def test_no_text_gives_an_empty_directive_or_a_module_that_reads_as_an_option(text):
    assert all(directives(text, "r"))
    assert not any(module.startswith("-") for module, _ in checksums(f"{text} v1 h1:a="))


@pytest.mark.parametrize(
    ("before", "after", "version"),
    [
        ("go 1.13", "go 1.13", "1.21"),
        ("go 1.23\ntoolchain go1.24.5", "go 1.23", "1.24.5"),
        ("go 1.24", "go 1.25rc1", "1.25"),
    ],
)
def test_the_toolchain_satisfies_the_go_mod_of_both_commits(repo, before, after, version):
    base, fixed = (tree_of(repo, {"go.mod": f"module m\n{lines}\n"}) for lines in (before, after))
    assert GO.environments(ChangeSetup(base, fixed, ["a.go"], "", Recipe())) == [version, "newest"]


def test_a_module_that_the_repository_holds_is_built_from_the_tree(repo):
    files = {
        "go.mod": "module m\n",
        "a/go.mod": "module m/a\nrequire m v1.0.0\n",
        "b/go.mod": "module m/b\nrequire m v1.0.0\nreplace m => ../\n",
        "testdata/go.mod": "module m/fixture\n",
    }
    tree = tree_of(repo, files)
    found = {path: GoModules(tree, [path]) for path in ("a/x.go", "b/x.go", "testdata/x.go")}
    assert [(each.members, each.needs_our_workspace) for each in found.values()] == [
        (["a/", ""], True),
        (["b/"], False),
        ([""], False),
    ]
    shared = GoModules(tree_of(repo, {"go.work": "use (\n .\n ./a\n)\n"}), ["a/x.go"])
    assert (shared.own_workspace, shared.members, shared.needs_our_workspace) == ("", ["", "a/"], False)


def test_packages_that_only_tests_import_belong_to_the_tests(repo):
    def importing(*packages):
        return "package p\nimport (\n" + "".join(f'\t"m/{name}"\n' for name in packages) + ")\n"

    roles = {
        "lib.go": (importing("internal/core", "test/shipped"), False),
        "lib_test.go": (importing("internal/assert", "internal/core", "public"), True),
        "internal/core/core.go": (importing(), False),
        "internal/assert/assert.go": (importing("internal/diff", "internal/core"), True),
        "internal/diff/diff.go": (importing(), True),
        "internal/unused/unused.go": (importing(), False),
        "internal/unused/unused_test.go": (importing("internal/unused"), True),
        "public/public.go": (importing(), False),
        "test/shipped/shipped.go": (importing(), False),
        "public/testdata/main.go": (importing(), True),
        "public/fixtures/a.json": ("{}", True),
        "go.mod": ("module m\n", False),
    }
    layout = tree_of(repo, {path: text for path, (text, _) in roles.items()}).layout
    assert {path: layout.is_test(path) for path in roles} == {path: is_test for path, (_, is_test) in roles.items()}
    assert all(map(layout.is_runner, ["go.mod", "a/go.sum", "go.work", "vendor/x/assert.go"]))
