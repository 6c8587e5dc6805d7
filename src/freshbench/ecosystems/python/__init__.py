"""Python projects. Start at ecosystem.py."""
