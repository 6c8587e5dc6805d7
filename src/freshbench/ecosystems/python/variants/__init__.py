"""Mutants, coverage probes and rewrites of Python code. The modules are imported late, because libcst is slow."""

from collections.abc import Sequence

from freshbench.ecosystems.variants import ChangedFile, CoverageProbes, Reference, Rewriter


class PythonVariants:
    """It acts on every .py file, so the other ecosystems use it too, for projects that have some Python in them."""

    def parsed(self, file: ChangedFile) -> ChangedFile:
        if not file.path.endswith(".py"):
            return file
        from freshbench.ecosystems.python.variants.mutants import PythonFile

        return PythonFile(file.path, file.old, file.text, file.edits)

    def coverage_probes(self, files: Sequence[ChangedFile]) -> CoverageProbes:
        from freshbench.ecosystems.python.variants.coverage import coverage_probes

        return coverage_probes(files)

    def rewriter(self, reference: Reference) -> Rewriter:
        from freshbench.ecosystems.python.variants.rewrites import PythonRewriter

        return PythonRewriter(reference)
