"""The command reference, from `--help`. `make docs` writes it."""

from typer.main import get_command

from freshbench.cli import app

HEAD = """\
# Command reference

This page is the text of `--help`, and `make docs` writes it. [Configuration](configuration.md) has what the commands
share: dates, exit statuses and environment variables.
"""


def sections(command, names):
    context = command.context_class(command, info_name=" ".join(names), terminal_width=116, max_content_width=116)
    if hasattr(command, "list_commands"):
        if len(names) == 1:
            yield f"```\n{command.get_help(context)}\n```\n"
        for name in command.list_commands(context):
            yield from sections(command.get_command(context, name), [*names, name])
    else:
        yield f"## {' '.join(names[1:])}\n\n```\n{command.get_help(context)}\n```\n"


def reference():
    return "\n".join([HEAD, *sections(get_command(app), ["freshbench"])])


if __name__ == "__main__":
    print(reference(), end="")
