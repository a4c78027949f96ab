"""Error messages and exit statuses."""

import re
import sys
from collections.abc import Mapping
from typing import NoReturn

import typer

EXIT_ERROR = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130
EXIT_TERMINATED = 143
PARAMETER_REFERENCE = re.compile(r"`(\w+)(?:=([^`]+))?`")


def exit_with_error(message: str, status: int = EXIT_ERROR) -> NoReturn:
    """Print `message` to standard error, and exit with `status`."""
    print(f"Error: {message}", file=sys.stderr)
    raise typer.Exit(status)


def translate_parameters(message: str, flags: Mapping[str, str]) -> str:
    """Rewrite the library's references to parameters as command-line options.

    Args:
        message: Text with references such as `` `data_dir` `` or `` `resume=True` ``.
        flags: The option of each parameter that the current command has.
    """

    def translate(match: re.Match[str]) -> str:
        name, value = match[1], (match[2] or "").strip('"')
        if name in flags:
            return flags[name] if value in ("", "True") else f"{flags[name]} {value}"
        return f"--set {name}={value}" if value and "--set" in flags.values() else match[0]

    return PARAMETER_REFERENCE.sub(translate, message)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is one of the runtimes' reports of a failed allocation."""
    text = f"{type(error).__name__} {error}".lower().replace("_", "").replace(" ", "")
    keywords = ("memoryerror", "resourceexhausted", "outofmemory", "allocatememory")
    return any(keyword in text for keyword in keywords)
