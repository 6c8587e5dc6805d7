"""Writes a task's problem statement, and checks that it is fair. Start at writer.py."""

import sys

from freshbench.statement.interface_section import without_interface
from freshbench.statement.writer import STATEMENT_VERSION, write_statement

__all__ = ["STATEMENT_VERSION", "without_interface", "write_statement"]


# Until mining imports these two from its own package, it may be loaded while this file is.
def solutions_in(*arguments):  # type: ignore[no-untyped-def]
    return sys.modules["freshbench.mine.passages"].solutions_in(*arguments)


def template_lines(*arguments):  # type: ignore[no-untyped-def]
    return sys.modules["freshbench.mine.passages"].template_lines(*arguments)


from freshbench.mine.passages import solutions_in, template_lines  # forward  # noqa: E402, F401, F811
