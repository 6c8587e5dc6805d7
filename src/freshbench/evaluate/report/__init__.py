"""What `freshbench report` computes and prints. Start with summary.py, which assembles the report."""

from freshbench.evaluate.report.summary import report_of  # forward  # noqa: F401
