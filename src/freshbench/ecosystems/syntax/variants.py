"""The `Variants` of a project in any language. Each file goes to the parser that its name calls for."""

from collections.abc import Sequence

from freshbench.ecosystems.python.variants import PythonVariants
from freshbench.ecosystems.syntax.mutants import SyntaxFile
from freshbench.ecosystems.syntax.parsing import grammar_of
from freshbench.ecosystems.syntax.rewrites import SyntaxRewriter
from freshbench.ecosystems.variants import ChangedFile, CoverageProbes, Reference, Rewriter


class SyntaxVariants:
    def parsed(self, file: ChangedFile) -> ChangedFile:
        if grammar_of(file.path):
            return SyntaxFile(file.path, file.old, file.text, file.edits)
        return PythonVariants().parsed(file)

    def coverage_probes(self, files: Sequence[ChangedFile]) -> CoverageProbes:
        return PythonVariants().coverage_probes(files)

    def rewriter(self, reference: Reference) -> Rewriter:
        """A fix in several languages is rewritten in the one that leaves its author more choices."""
        rewriters: list[Rewriter] = [SyntaxRewriter(reference)]
        if any(file.path.endswith(".py") for file in reference.files):
            rewriters.append(PythonVariants().rewriter(reference))
        return max(rewriters, key=lambda rewriter: rewriter.choices)
