"""Reads merged pull requests and their issues from GitHub's GraphQL API, or from its cached responses.

Start with source.py.
"""
