"""All that is specific to Python projects. The entry point is ecosystem.py."""
