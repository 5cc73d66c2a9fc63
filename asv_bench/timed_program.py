"""timed_program.py SCRIPT: run a script, and print on a last line the seconds that it takes after its imports."""

import ast
import runpy
import sys
import time
from pathlib import Path

script = sys.argv[1]
statements = ast.parse(Path(script).read_text()).body
imports = [statement for statement in statements if isinstance(statement, (ast.Import, ast.ImportFrom))]
exec(compile(ast.Module(imports, []), script, "exec"), {})
start = time.perf_counter()
runpy.run_path(script, run_name="__main__")
print(time.perf_counter() - start)
