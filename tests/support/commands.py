"""The real command line, in a process of its own."""

import json
import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "freshbench"]


def freshbench(*args, cwd=None, env=None, status=0, stdin=""):
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def as_json(command, *args, **options):
    return json.loads(freshbench(command, "--json", *args, **options).stdout)
