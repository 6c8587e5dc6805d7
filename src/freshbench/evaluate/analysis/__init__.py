"""The parts of a report. Each reads the table of results."""
