# forward
from freshbench.screen.task_text import TaskText as Material  # forward  # noqa: F401
