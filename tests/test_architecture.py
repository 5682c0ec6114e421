"""Imports go one way."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A module may import from its own layer and from those before it in its stack.
STACKS = [
    ["rnnlab"]
    + [f"rnnfsm.{name}" for name in ("options", "machine", "nn", "inference", "verdict", "rtl")]
    + [f"rnnfsm.{name}" for name in ("learning", "faults", "blind", "paper", "jobs")],
    ["rnnlab"]
    + [f"estimator.{name}" for name in ("options", "proof", "nn", "observers", "gains")]
    + [f"estimator.{name}" for name in ("fitting", "paper", "jobs")],
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer(module, stack):
    return max((i for i, name in enumerate(stack) if module.startswith(name)), default=len(stack))


@pytest.mark.parametrize(
    ("package", "stack"), [("rnnlab", STACKS[0]), ("rnnfsm", STACKS[0]), ("estimator", STACKS[1])]
)
def test_no_module_imports_a_later_layer(package, stack):
    wrong = [
        (module, name)
        for path in (ROOT / package).rglob("*.py")
        for module in [".".join(path.relative_to(ROOT).parts)]
        for name in imports(path)
        if name.startswith(("rnnfsm", "estimator")) and layer(name, stack) > layer(module, stack)
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("folder", "barred"),
    [
        ("inference", ("verdict", "learning", "faults", "blind")),
        ("verdict", ("rtl", "learning", "faults", "blind")),
        ("rtl", ("verdict",)),
        ("learning/propose", ("verdict", "learning.search")),
        ("learning/search", ("verdict",)),
    ],
)
def test_the_search_and_the_verdict_know_nothing_of_each_other(folder, barred):
    names = [name for path in (ROOT / "rnnfsm" / folder).rglob("*.py") for name in imports(path)]
    assert names and not [n for n in names if n.removeprefix("rnnfsm.").startswith(barred)]
