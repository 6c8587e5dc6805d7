"""Records, reason codes, dates and errors: the vocabulary that every other package shares."""
