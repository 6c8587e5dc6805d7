"""Writes a task's problem statement, and checks that it is fair. Start at writer.py."""
