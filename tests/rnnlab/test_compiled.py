"""Kernels run where nothing can be cached."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = """
from rnnlab.compiled import kernel

@kernel()
def double(x):
    return 2 * x

print(double(21))
"""


def test_a_kernel_runs_with_no_writable_cache(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()  # a file in a folder's place stops root too
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(program))
    environment = os.environ | nowhere | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, program], env=environment, capture_output=True)
    assert done.stdout.split() == [b"42"], done.stderr


def test_no_module_asks_numba_for_a_cache_by_itself():
    sources = [p for name in ("rnnlab", "rnnfsm", "estimator") for p in (ROOT / name).rglob("*.py")]
    assert [p.name for p in sources if "cache=True" in p.read_text()] == ["compiled.py"]
