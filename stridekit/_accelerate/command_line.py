"""Reads the command that started this interpreter."""

import sys


def options_and_module() -> tuple[list[str], str | None]:
    """Return the interpreter's own options, and the module that follows ``-m``, if there is one.

    Options that share a word are taken apart: ``-IOWerror`` gives ``-I``, ``-O``, ``-W`` and ``error``.
    """
    options: list[str] = []
    words = sys.orig_argv[1:]
    while words and words[0].startswith("-") and words[0] not in ("-", "--"):
        word = words.pop(0)
        option = word if word.startswith("--") else word[:2]
        rest = word.removeprefix(option)
        if option == "-m":
            return options, rest or words[0]
        if option == "-c":
            break
        options.append(option)
        if option in ("-W", "-X", "--check-hash-based-pycs"):
            options.append(rest or words.pop(0))
        elif rest:
            words.insert(0, "-" + rest)
    return options, None
