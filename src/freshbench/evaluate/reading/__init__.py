"""Files of results, whoever wrote them."""

from freshbench.evaluate.reading.files import read_results, read_tasks
from freshbench.evaluate.reading.rows import Known, Row

__all__ = ["Known", "Row", "read_results", "read_tasks"]
