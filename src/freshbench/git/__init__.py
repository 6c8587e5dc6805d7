"""Reads git repositories without writing to them or running any of their code."""
