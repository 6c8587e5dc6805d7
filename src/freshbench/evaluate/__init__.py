"""Running agents on tasks, and saying what their scores support."""
