"""Sources of issues and pull requests, and which change each belongs to."""
