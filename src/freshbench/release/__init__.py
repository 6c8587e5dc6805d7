"""Releases: accepted tasks as an immutable, versioned folder."""
