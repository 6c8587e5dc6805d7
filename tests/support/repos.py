"""Small real git repositories, written commit by commit."""

import os
import subprocess

from freshbench.git.repository import Repository


class Repo:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    @property
    def repository(self):
        return Repository(self.path / ".git")

    def git(self, *args, date="2025-06-01T12:00:00Z", authored=None, author="dev", committer=None):
        committer = committer or author
        env = {
            "PATH": os.environ["PATH"],
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            # Otherwise each commit starts a second process.
            "GIT_CONFIG_PARAMETERS": "'maintenance.auto=false'",
            "GIT_AUTHOR_NAME": author,
            "GIT_AUTHOR_EMAIL": f"{author}@example.org",
            "GIT_AUTHOR_DATE": authored or date,
            "GIT_COMMITTER_NAME": committer,
            "GIT_COMMITTER_EMAIL": "noreply@github.com" if committer == "GitHub" else f"{committer}@example.org",
            "GIT_COMMITTER_DATE": date,
        }
        done = subprocess.run(["git", *args], cwd=self.path, env=env, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout.decode(errors="replace").strip()

    def write(self, files):
        """A value of None removes the file."""
        for name, content in files.items():
            target = self.path / name
            if content is None:
                target.unlink()
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, message, files=None, **who_and_when):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message, **who_and_when)
        return self.git("rev-parse", "HEAD")

    def merge(self, branch, message, **who_and_when):
        self.git("merge", "-q", "--no-ff", "-m", message, branch, **who_and_when)
        return self.git("rev-parse", "HEAD")
