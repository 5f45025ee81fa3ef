"""Making the command line behave alike on every system: its arguments, and what it prints."""

import glob
import io
import os
import sys

# These commands take text for a model, which must reach it exactly as it was typed.
COMMANDS_THAT_TAKE_TEXT = ("generate", "chat")


def expand_paths(arguments: list[str]) -> list[str]:
    """Expand `~` and `*` in the paths among a command's arguments. Windows's shells do not.

    click's own expansion goes further, and does harm. It turns the prompt "$$5" into "$5", and
    takes the file "work[1].zip" to mean "work1.zip".
    """
    if arguments and arguments[0] in COMMANDS_THAT_TAKE_TEXT:
        return arguments
    expanded = []
    for argument in arguments:
        if argument == "~" or argument.startswith(("~/", "~\\")):
            argument = os.path.expanduser(argument)  # noqa: PTH111 (A Path would drop a final "/".)
        matches = []
        if "*" in argument:
            pattern = "*".join(glob.escape(part) for part in argument.split("*"))
            matches = sorted(glob.glob(pattern))  # noqa: PTH207 (The pattern may be absolute.)
        expanded += matches or [argument]
    return expanded


def keep_every_character() -> None:
    """Write UTF-8 to a file or a pipe, and never fail on a character that a terminal lacks.

    Windows would otherwise use an encoding such as Windows-1252, which has only 251 characters.
    """
    has_user_chosen = bool(os.environ.get("PYTHONIOENCODING"))
    for stream in (sys.stdout, sys.stderr):
        if not isinstance(stream, io.TextIOWrapper):
            continue
        if stream.isatty() or has_user_chosen:
            stream.reconfigure(errors="replace")
        else:
            stream.reconfigure(encoding="utf-8", errors="replace")
