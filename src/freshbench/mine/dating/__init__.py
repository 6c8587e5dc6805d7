"""What git knows of a change's age beyond its own commits."""

from freshbench.mine.dating.elsewhere import Elsewhere

__all__ = ["Elsewhere"]
