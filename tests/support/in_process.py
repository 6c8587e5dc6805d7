"""The command line in the test's own process, which saves seconds of imports. The interface is that of commands.py."""

import json
from contextlib import chdir, redirect_stderr
from io import StringIO
from types import SimpleNamespace

from typer.testing import CliRunner

from freshbench.cli import app
from freshbench.cli.output import report
from freshbench.model.errors import FreshbenchError


def freshbench(*args, cwd=None, env=None, status=0, stdin=""):
    with chdir(cwd or "."):
        result = CliRunner().invoke(app, list(map(str, args)), input=stdin, env=env)
    done = SimpleNamespace(returncode=result.exit_code, stdout=result.stdout, stderr=result.stderr)
    if isinstance(result.exception, FreshbenchError):
        with redirect_stderr(StringIO()) as message:
            done.returncode = report(result.exception)
        done.stderr += message.getvalue()
    elif isinstance(result.exception, Exception):
        raise result.exception
    assert done.returncode == status, done.stdout + done.stderr
    return done


def as_json(command, *args, **options):
    return json.loads(freshbench(command, "--json", *args, **options).stdout)
