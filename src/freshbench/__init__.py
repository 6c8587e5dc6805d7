"""Build coding benchmarks that a model cannot have seen and cannot look up."""
