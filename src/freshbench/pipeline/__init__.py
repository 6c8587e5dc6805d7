"""The stages put together. This is the only package that imports Prefect."""
