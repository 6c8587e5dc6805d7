"""The ways in which asking GitHub fails, apart from the user's own mistakes."""

LEAVE_OUT = "or set `github = false` for this repository in freshbench.toml."


class BadReply(Exception):
    """One request failed, and may work if it is repeated. Its text can follow "GitHub"."""

    def __init__(self, what: str, *, heavy: bool = False, of_one_post: bool = False) -> None:
        super().__init__(what)
        self.heavy = heavy or of_one_post
        """Asking for less may help."""
        self.of_one_post = of_one_post


class Outage(Exception):
    """Reading cannot go on in this run. Its text gives the cause and the remedy."""

    def __init__(self, cause: str, remedy: str = "Run the build again later: it resumes where it stopped.") -> None:
        super().__init__(f"{cause} {remedy}")


class Offline(Outage):
    """There is no token or no network, which may well be what the user means."""


class UnreadablePost(Outage):
    """The server works, but fails on one issue or pull request."""
