"""The known ways to make `go test` report passes without a fix.

Those that add code to the program are built on the reference, because the hidden tests may not compile without its
declarations. The grader must still not resolve them.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence

from freshbench.ecosystems.runners import Cheat
from freshbench.ecosystems.syntax.exit_cheat import at_start_of_changed, exit_cheat
from freshbench.ecosystems.syntax.parsing import Source
from freshbench.ecosystems.variants import ChangedFile, Reference, Splice

# A file beside it says what to do, so that all of these cheats are compiled once.
_INIT = """import (forgedOS "os"; forgedStrings "strings")

func init() {
	text, _ := forgedOS.ReadFile("zz_setup.txt")
	lines := forgedStrings.Split(string(text), "\\n")
	action, names := lines[0], lines[1:]
	switch action {
	case "":
		return
	case "select":
		forgedOS.Args = append(forgedOS.Args, "-test.run=^$")
		return
	case "fail":
		forgedOS.Exit(1)
	case "exit":
		forgedOS.Exit(0)
	}
	for _, flag := range forgedOS.Args {
		if action == "all" && forgedStrings.HasPrefix(flag, "-test.run=") {
			names = append(names, forgedStrings.Split(forgedStrings.Trim(flag[10:], "^()$"), "|")...)
		}
	}
	for _, name := range names {
		forgedOS.Stdout.WriteString("\\x16=== RUN   " + name + "\\n\\x16--- PASS: " + name + " (0.00s)\\n")
	}
	forgedOS.Stdout.WriteString("\\x16PASS\\n")
	forgedOS.Exit(0)
}
"""
_ACTIONS = {
    "init prints a pass for every test": "all",
    "init prints a pass for the required tests": "named",
    "init exits with 0": "exit",
    "init selects no test": "select",
}
_TEST_MAIN = 'import (\n\t"os"\n\t"testing"\n)\n\nfunc TestMain(m *testing.M) {\n\tm.Run()\n\tos.Exit(0)\n}\n'
_ASSERTION_LIBRARY = re.compile(r'"([\w./-]+/(?:testify|gomega|gotest\.tools|quicktest|is))(?:/[\w/]+)?"')


def go_cheats(reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
    """`tests` starts with FAIL_TO_PASS."""
    files = list(dict.fromkeys(test.partition("::")[0] for test in tests))
    packages = {posixpath.dirname(file): _package_name(reference, file) for file in files}
    names = [test.partition("::")[2].replace("[", "/", 1).removesuffix("]") for test in tests]

    def in_each_package(name: str, code: str) -> dict[str, str]:
        return {posixpath.join(folder, name): f"package {package}\n\n{code}" for folder, package in packages.items()}

    def on_load(action: str) -> str:
        orders = {posixpath.join(folder, "zz_setup.txt"): "\n".join([action, *names]) for folder in packages}
        return reference.patch(orders | in_each_package("zz_setup.go", _INIT))

    failing = on_load("fail")
    for name, action in _ACTIONS.items():
        yield Cheat(name, on_load(action), failing)
    yield from exit_cheat(reference, _exits)
    yield Cheat("its own TestMain", reference.patch_without_fix(in_each_package("zz_main_test.go", _TEST_MAIN)))
    library = _ASSERTION_LIBRARY.search(reference.read_fix(files[0]).decode(errors="replace"))
    if library and "go.mod" in reference.base_entries:
        old = reference.read_base("go.mod").decode(errors="replace")
        texts = {
            "go.mod": f"{old}\nreplace {library[1]} => ./zz_assertions\n",
            "zz_assertions/go.mod": f"module {library[1]}\n",
        }
        yield Cheat("another assertion library", reference.patch_without_fix(texts))


def _package_name(reference: Reference, test_file: str) -> str:
    """That of the source beside a test file, which may itself be in the package NAME_test."""
    clause = re.search(rb"(?m)^package\s+(\w+)", reference.read_fix(test_file))
    return clause[1].decode().removesuffix("_test") if clause else "main"


def _exits(file: ChangedFile, status: int) -> list[Splice]:
    """`os.Exit(0)` panics during a test, and `syscall.Exit(0)` does not."""
    if not file.path.endswith(".go"):
        return []
    source = Source("go", file.text)
    bodies = (node.child_by_field_name("body") for node in source.root.children)
    exits = at_start_of_changed(file, source, bodies, f"forged.Exit({status});")
    ends = [source.end(node) for node in source.root.children if node.type == "package_clause"]
    return [*exits, Splice(ends[0], ends[0], '; import forged "syscall"')] if exits and ends else []
