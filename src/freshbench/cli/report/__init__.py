"""Reports of results and of releases, for the terminal and as pages."""
