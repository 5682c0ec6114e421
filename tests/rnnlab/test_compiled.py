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


def test_a_cache_is_used_until_a_module_behind_its_kernel_changes(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    source = PROGRAM.replace("2 * x", "FACTOR * x") + "print(len(double.stats.cache_hits))"
    (package / "loops.py").write_text("from package.constants import FACTOR" + source)

    def run(factor):
        (package / "constants.py").write_text(f"FACTOR = {factor}")
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, tmp_path)))}
        return subprocess.check_output(
            [sys.executable, "-c", "import package.loops"], env=environment
        ).split()

    assert [run(2), run(2), run(10)] == [[b"42", b"0"], [b"42", b"1"], [b"210", b"0"]]
