"""Finding the text of fixes in other text. It knows nothing of git, tasks or where documents come from."""
