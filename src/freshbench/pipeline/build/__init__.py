"""Turning repositories into tasks. Read flow.py first: it is the whole build."""
