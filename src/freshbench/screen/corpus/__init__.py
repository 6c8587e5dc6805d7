"""Screens tasks against training corpora. Start at `screener.py`: it indexes the tasks and streams each corpus once."""
