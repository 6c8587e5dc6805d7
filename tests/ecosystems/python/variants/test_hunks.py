import pytest

from freshbench.ecosystems.python.variants.mutants import normalized

LOOP = "for a in b:\n    f()\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a = f('b')", '# if so\na = f(\n    u"b",\n)'),
        ("def f(): pass", 'def f():\n    """Doc."""'),
        ("def f(a): b = a", "from c import C\ndef f(a: C) -> C: b: C = a"),
        ("", "if typing.TYPE_CHECKING:\n    import a"),
        ("", "@overload\ndef f(): ...\n@overload\nasync def g(): ..."),
        ("a = b", "T = TypeVar('T')\nU: TypeAlias = int\na = cast(T, b)"),
        ("class A: pass", "class A:\n    b: int"),
        ("def f(a): return f'{a}'", 'type U = int\ndef f[T](a: T):\n    """Doc."""\n    return f"{a}"'),
        ("a = f'{b['c']}'", "a: str = f'{b['c']}'"),
    ],
)
def test_changes_without_behaviour(old, new):
    assert normalized("lib.py", old) == normalized("lib.py", new) is not None


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("lib.py", "a: int = 1", "a: int = 2"),
        ("lib.py", "@dataclass\nclass A: pass", "@dataclass\nclass A:\n    b: int"),
        ("lib.py", "a()", "from b import a\na()"),
        ("lib.py", "", "from b import a as a"),
        ("lib.py", "", "from b import *"),
        ("lib.py", "", "if TYPE_CHECKING: pass\nelse: a()"),
        ("lib.py", "a = f'{b['c']}'", "a = f'{b['d']}'"),
        ("lib/__init__.py", "", "from b import a"),
        ("lib.c", "", "#define A\n"),
        ("lib.rs", "", "#[derive(Debug)]\n"),
    ],
)
def test_changes_with_behaviour(edited, path, old, new):
    assert len(edited(new, old, path).hunks) == 1


@pytest.mark.parametrize(("path", "comment"), [("a.yaml", "# if so"), ("a.c", "  // so"), ("a.txt", "")])
def test_comments_in_other_languages(edited, path, comment):
    assert edited(f"{comment}\na\n", "a\n", path).hunks == []


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ("a()\nb()\nc()\n", "d()\nb()\ne()", ["a()\nb()\ne()", "d()\nb()\nc()\n"]),
        ("a()\nb()\nc()\n", "a()  # so\nb()\n", ["a()  # so\nb()\nc()\n"]),
        # Halves of one edit are left out together.
        ("a = [\nb,\n]\n", "a = (\nb,\n)\n", ["a = [\nb,\n]\n"]),
        ("if a:\n    f()\n", f"{LOOP}    continue\n", ["if a:\n    f()\n"]),
        (f"{LOOP}    continue\n", "if a:\n    f()\n", [f"{LOOP}    continue\n"]),
        (f"{LOOP}    break\ng()\n", "f()\ng()\nh()\n", [f"{LOOP}    break\ng()\nh()\n", "f()\ng()\n"]),
        ("f(:\ng()\nh(:\n", "f()\ng()\nh()\n", []),
    ],
)
def test_each_hunk_left_out(edited, old, new, left):
    file = edited(new, old)
    assert [file.without(hunk) for hunk in file.hunks] == left


def test_changed_lines_are_code(edited):
    assert edited("a = (b\n# if so\n\n// c)\n").lines == {1, 4}


MOVED = "".join(f"a{n} = {n}\n" for n in range(9))


def test_which_files_are_varied(reference):
    base = {"old.py": MOVED, "gone.py": "b = 1\n", "data.json": "1\n"}
    fix = {"old.py": None, "moved.py": f"{MOVED}z = 1\n", "gone.py": None, "data.json": "2\n", "new.py": "c = 1\nd = 2"}
    fix |= {"new.pyi": "c: int\n", "image.bin": b"\0", "README.md": "Hello\n", "setup.cfg": "[a]\n"}
    found = {file.path: file.lines for file in reference(base, fix).files}
    assert found == {"data.json": {1}, "moved.py": {10}, "new.py": {1, 2}}


@pytest.mark.parametrize(
    "form", [b"%s\n", b"%s", b"b\r\n%s\r\n", b"\xef\xbb\xbf%s\n", b"# coding: latin-1\n# \xe9\f\n%s\n"]
)
def test_a_patch_holds_the_variant_and_the_rest_of_the_fix(reference, apply, form):
    base = {"é b.py": form % b"a = 1", "gone.py": "b = 1\n"}
    made = reference(base, {"é b.py": form % b"a = 2", "gone.py": None, "image.bin": b"\0"})
    [file] = made.files
    assert [file.without(hunk) for hunk in file.hunks] == [file.old]
    root = apply(made.patch({file.path: file.text.replace("a = 2", "a = 3")}))
    found = {path.name: path.read_bytes() for path in root.iterdir() if path.is_file()}
    assert found == {"é b.py": form % b"a = 3", "image.bin": b"\0"}


def test_a_survivors_diff_marks_a_missing_newline(edited):
    assert edited("a\n").diff("b") == "--- a/lib.py\n+++ b/lib.py\n@@ -1 +1 @@\n-a\n+b\n\\ No newline at end of file\n"
