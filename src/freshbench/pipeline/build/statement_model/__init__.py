"""Has a language model write problem statements, within a limit for the whole build. Start at writer.py."""
