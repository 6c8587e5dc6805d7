"""Runs agents on tasks, reads files of results, and reports what the scores show."""
