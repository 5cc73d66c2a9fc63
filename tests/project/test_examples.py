"""Every program in examples/ runs. Each checks its own results against a peer's."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", sorted({path.name for path in FOLDER.glob("*.py")} - {"race.py"}))
def test_example(name, tmp_path):
    for package in re.findall(r"^(?:import|from) (\w+)", (FOLDER / name).read_text(encoding="utf-8"), re.MULTILINE):
        if package != "race":
            pytest.importorskip(package)
    run = subprocess.run([sys.executable, FOLDER / name], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert " ms   stridekit " in run.stdout
