"""Reads issues and pull requests, and links each to the change that it belongs to.

An issue source is GitHub (github/) or an exported file (files.py). "Post" means an issue or a pull request.
"""
