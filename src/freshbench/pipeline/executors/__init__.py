"""Where a build runs: the Prefect server, this machine, and Dask workers."""
