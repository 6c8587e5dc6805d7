"""The compiled scan. Numba is slow to import, so only a scan of a corpus imports this package."""
