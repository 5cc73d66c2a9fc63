"""``python -m stridekit``: runs a program in a real interpreter, which finds our start-up hook on its path."""

import os
import sys

from stridekit._accelerate.command_line import options_and_module

STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")
USAGE = """\
usage: python [its options] -m stridekit [--profile] (script.py | -m module | -c code) [argument ...]

Run a program, and its Python child processes, with NumPy's large calls on stridekit's kernels and threads.
With --profile, list the program's large calls on stderr as it ends."""


def is_requested() -> bool:
    """Return whether Python is importing stridekit only on its way to `stridekit.__main__`."""
    # Python keeps "-m" in the place of the program's name while it looks for the module.
    return sys.argv[:1] == ["-m"] and options_and_module()[1] == "stridekit"


def launch() -> None:
    """Run the program that `sys.argv` names in place of this one, and never return."""
    profiles = sys.argv[1:2] == ["--profile"]
    program = sys.argv[2:] if profiles else sys.argv[1:]
    _check(program)
    command = [sys.executable, *_options(), *program]
    if sys.platform == "win32":
        from stridekit._accelerate.windows import run_in_our_place

        run_in_our_place(command, _environment(profiles))
    else:
        os.execve(sys.executable, command, _environment(profiles))


def _check(program: list[str]) -> None:
    """Exit with the usage message if the command asks for help, or names no program that we can run."""
    if not program:
        _refuse("a script, a module or code is required")
    first = program[0]
    if first in ("-h", "--help"):
        print(USAGE)
        sys.exit(0)
    if first.startswith("-") and first[:2] not in ("-m", "-c") and first not in ("-", "--"):
        _refuse(f"there is no option {first}; Python's own options go before -m stridekit")
    if sys.flags.no_site:
        _refuse("-S turns off the site module, which runs stridekit's start-up hook")


def _refuse(reason: str) -> None:
    print(f"{USAGE}\n\nerror: {reason}", file=sys.stderr)
    sys.exit(2)


def _options() -> list[str]:
    """Return this interpreter's options, but for -E and -I, under which Python would not find the start-up hook.

    The options -s and -P, together with `_environment`, give the other effects of those two.
    """
    options = [option for option in options_and_module()[0] if option not in ("-E", "-I")]
    return [*options, "-s", "-P"] if sys.flags.isolated else options


def _environment(profiles: bool) -> dict[str, str]:
    """Return the program's environment variables, with the start-up hook first on `PYTHONPATH`."""
    environment = dict(os.environ)
    if sys.flags.ignore_environment:
        environment = {name: value for name, value in environment.items() if not name.startswith("PYTHON")}

    path = environment.get("PYTHONPATH")
    environment["PYTHONPATH"] = STARTUP_FOLDER + os.pathsep + path if path else STARTUP_FOLDER
    environment["_STRIDEKIT_LAUNCHED"] = "profile" if profiles else "plain"

    # Python answers the C locale by setting this variable and its UTF-8 mode. The program must get that mode too.
    if sys.flags.utf8_mode and environment.get("LC_CTYPE") == "C.UTF-8" and not environment.get("LC_ALL"):
        environment["LC_CTYPE"] = "C"
    return environment
