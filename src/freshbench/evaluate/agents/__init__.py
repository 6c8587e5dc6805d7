"""Runs one trial of an agent in a sealed snapshot."""
