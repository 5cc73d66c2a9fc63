"""`python -m stridekit` against plain `python`."""

import os
import subprocess
import sys
import textwrap
import venv

import numpy as np
import pytest

from stridekit._accelerate.command_line import options_and_module

LAUNCHER = ["-m", "stridekit"]
HANDLER = "__import__('numpy')._core.multiarray.get_handler_name()"  # It is "stridekit" under `accelerate`.
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX")


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder of its own, and gives the status, the output and the errors."""

    def run(*arguments, stdin="", **variables):
        environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, input=stdin, capture_output=True, text=True, timeout=300
        )
        return done.returncode, done.stdout, done.stderr

    return run


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source))


@pytest.mark.parametrize("how", ["job/program.py", "job", "-m job.program", "-mjob", "-c", "-"])
def test_a_program_sees_what_it_sees_under_python(how, python, tmp_path):
    source = """if True:
        import inspect, sys, numpy
        print(__name__, globals().get("__file__"), __spec__ and __spec__.name, sorted(globals()), len(inspect.stack()))
        print(sys.argv, sys.orig_argv[1:], sys.path, sys.flags, "sitecustomize" in sys.modules, sys.stdin.read())
        print(type(numpy.__loader__), type(numpy.__spec__.loader))
        print(numpy._core.multiarray.get_handler_name())
        raise KeyError(3)
    """
    write(tmp_path / "job/program.py", source)
    write(tmp_path / "job/__main__.py", source)
    arguments = [*(["-c", source] if how == "-c" else how.split()), "-m", "--help", "--", "two words", ""]
    stdin = source if how == "-" else "typed"
    status, output, errors = python(*arguments, stdin=stdin)
    assert status == 1 and errors.endswith("KeyError: 3\n")
    assert python(*LAUNCHER, *arguments, stdin=stdin) == (1, output.replace("default_allocator", "stridekit"), errors)


@pytest.mark.parametrize(
    "ending",
    [
        "sys.exit(3)",
        "sys.exit(-2)",
        "sys.exit('a message')",
        "1 +",
        pytest.param("raise KeyboardInterrupt", marks=posix_only),
        pytest.param("os.kill(os.getpid(), signal.SIGTERM)", marks=posix_only),
    ],
)
def test_a_program_ends_as_under_python(ending, python):
    code = f"import os, signal, sys, numpy; {ending}"
    assert python(*LAUNCHER, "-c", code) == python("-c", code)


@pytest.mark.parametrize("missing", [["nothing.py"], ["-m", "nothing"]])
def test_python_says_that_the_program_is_missing(missing, python):
    status, _, errors = python(*LAUNCHER, *missing)
    assert status == python(*missing)[0] != 0
    assert "nothing" in errors


@pytest.mark.parametrize(("arguments", "cause"), [([], "required"), (["-I", "program.py"], "no option -I")])
def test_a_bad_command_is_refused(arguments, cause, python):
    status, _, errors = python(*LAUNCHER, *arguments)
    assert status == 2 and cause in errors


def test_the_profile_goes_to_stderr_as_the_program_ends(python, tmp_path):
    write(tmp_path / "program.py", "import numpy as np\nprint(np.eye(999).T.copy().size)\nraise SystemExit(3)")
    status, output, errors = python(*LAUNCHER, "--profile", "program.py")
    assert (status, output) == (3, "998001\n")
    assert errors.splitlines()[-1].split()[:3] == ["program.py:2", "x.copy", "1"]
    assert python(*LAUNCHER, "program.py") == (3, "998001\n", "")


def test_main_lasts_until_the_process_ends(python, tmp_path):
    source = """
        import atexit, concurrent.futures, os, pickle
        class Own:
            pass
        def task(number):
            os.mkdir(f"task{number}")
        if __name__ == "__main__":
            atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own()))).__name__))
            pool = concurrent.futures.ProcessPoolExecutor(2)
            for number in range(200):
                pool.submit(task, number)
    """
    write(tmp_path / "program.py", source)
    assert python(*LAUNCHER, "program.py")[:2] == (0, "Own\n")
    assert len(list(tmp_path.glob("task*"))) == 200


@pytest.mark.parametrize("options", ["-O -W error -X dev -u", "-OOsBWerror::UserWarning -P"])
def test_the_interpreters_options_hold(options, python):
    code = "import sys, numpy; print(sys.flags, sys.warnoptions, sys._xoptions, sys.stdout.write_through, sys.path)"
    assert python(*options.split(), *LAUNCHER, "-c", code) == python(*options.split(), "-c", code)


@pytest.mark.parametrize("option", ["-I", "-E"])
def test_an_isolated_program_is_accelerated_and_ignores_the_environment(option, python):
    code = f"import sys; print({HANDLER}, __debug__, sys.path)"
    variables = {"PYTHONOPTIMIZE": "1", "PYTHONPATH": "elsewhere"}
    expected = python(option, "-c", code, **variables)[1].replace("default_allocator", "stridekit")
    assert python(option, *LAUNCHER, "-c", code, **variables) == (0, expected, "")


def test_the_c_locale_gives_the_same_mode(python):
    code = "import os, sys; print(sys.flags.utf8_mode, os.environ.get('LC_CTYPE'))"
    no_locale = dict.fromkeys(["LANG", "LC_ALL", "LC_CTYPE"])
    assert python(*LAUNCHER, "-c", code, **no_locale) == python("-c", code, **no_locale)


@pytest.mark.parametrize(
    ("command", "options", "module"),
    [
        ("-m stridekit -O", [], "stridekit"),
        ("-Omstridekit x.py", ["-O"], "stridekit"),
        ("-BW -m -Xdev -sm other -m stridekit", ["-B", "-W", "-m", "-X", "dev", "-s"], "other"),
        ("--check-hash-based-pycs never -c -m stridekit", ["--check-hash-based-pycs", "never"], None),
        ("-u x.py -m stridekit", ["-u"], None),
    ],
)
def test_the_command_line_is_read_as_python_reads_it(command, options, module, monkeypatch):
    monkeypatch.setattr(sys, "orig_argv", ["python", *command.split()])
    assert options_and_module() == (options, module)


def test_another_module_that_imports_stridekit_is_not_launched(python, tmp_path):
    write(tmp_path / "job/__init__.py", "import stridekit")
    write(tmp_path / "job/__main__.py", f"print({HANDLER})")
    assert python("-m", "job", *LAUNCHER) == (0, "default_allocator\n", "")


def test_nothing_imports_numpy_before_the_program_does(python):
    status, _, errors = python("-X", "importtime", *LAUNCHER, "-c", "pass")
    assert status == 0 and "launcher" in errors and "numpy" not in errors


@pytest.mark.parametrize("first", ["numpy", "numpy.linalg", "stridekit", "stridekit.numpy", "ml_dtypes"])
def test_the_program_may_set_variables_before_its_first_import(first, python):
    code = f"""if True:
        import importlib.util, os
        importlib.util.find_spec("numpy")
        os.environ.update(STRIDEKIT_NUM_THREADS="7", OPENBLAS_NUM_THREADS="1")
        import {first}
        print({HANDLER})
        import stridekit, threadpoolctl
        blas = [pool for pool in threadpoolctl.threadpool_info() if pool["internal_api"] == "openblas"]
        print(stridekit.get_num_threads(), all(pool["num_threads"] == 1 for pool in blas))
    """
    assert python(*LAUNCHER, "-c", code) == (0, "stridekit\n7 True\n", "")


def test_the_users_sitecustomize_runs(python, tmp_path):
    write(tmp_path / "site/sitecustomize.py", "import numpy; mark = 'mine'")
    code = f"import sys; print(sys.modules['sitecustomize'].mark, {HANDLER})"
    assert python(*LAUNCHER, "-c", code, PYTHONPATH=str(tmp_path / "site")) == (0, "mine stridekit\n", "")


CHILDREN = {
    "spawn": "with multiprocessing.get_context('spawn').Pool(1) as pool: print(pool.apply(handler))",
    "forkserver": "with multiprocessing.get_context('forkserver').Pool(1) as pool: print(pool.apply(handler))",
    "subprocess": f"subprocess.run([sys.executable, '-c', {f'print({HANDLER})'!r}])",
    "stridekit": f"subprocess.run([sys.executable, *{LAUNCHER}, '-c', {f'print({HANDLER})'!r}])",
    "joblib": "import joblib; print(*joblib.Parallel(2)([joblib.delayed(handler)()]))",
    "distributed": (
        "from distributed import Client; client = Client(n_workers=1, dashboard_address=None); "
        "print(client.submit(handler).result()); client.close()"
    ),
}


@pytest.mark.parametrize("kind", CHILDREN)
def test_children_are_accelerated(kind, python, tmp_path):
    if kind in ("joblib", "distributed"):
        pytest.importorskip(kind)
    if kind == "forkserver" and sys.platform == "win32":
        pytest.skip("Windows cannot fork")
    source = f"""
        import multiprocessing, subprocess, sys
        def handler():
            return {HANDLER}
        if __name__ == "__main__":
            {CHILDREN[kind]}
    """
    write(tmp_path / "program.py", source)
    assert python(*LAUNCHER, "program.py")[:2] == (0, "stridekit\n")


def test_a_child_without_stridekit_runs_as_usual(python, tmp_path):
    venv.create(tmp_path / "other")
    other = tmp_path / "other" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    write(tmp_path / "numpy/__init__.py", "print('another NumPy')")
    code = f"import subprocess; subprocess.run([{str(other)!r}, '-c', 'import numpy'], check=True)"
    assert python(*LAUNCHER, "-c", code, PYTHONPATH=None) == (0, "another NumPy\n", "")


def test_a_numpy_that_cannot_be_hooked_runs_as_usual_and_only_the_program_is_told(python, tmp_path):
    changed = f"""
        __file__ = {np.__file__!r}
        __path__[:] = {np.__path__!r}
        exec(open(__file__, "rb").read())
        pad = print
    """
    write(tmp_path / "changed/numpy/__init__.py", changed)
    child = f"import sys; sys.path.insert(0, 'changed'); print({HANDLER}, flush=True)"
    code = f"{child}; import subprocess; subprocess.run([sys.executable, '-c', {child!r}], check=True)"
    status, output, errors = python(*LAUNCHER, "-c", code)
    assert (status, output.split()) == (0, ["default_allocator"] * 2)
    assert errors.count("NumPy is not accelerated") == 1 and "np.pad has been replaced" in errors


def test_killing_the_launcher_kills_the_program():
    code = "import time; print('started', flush=True); time.sleep(60); print('survived')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", *LAUNCHER, "-c", code], text=True, **pipes) as process:
        assert process.stdout.readline() == "started\n"
        process.kill()
        assert process.stdout.read() == ""
