"""The documented commands and Python examples run, page by page, in order."""

import re
import shlex
from pathlib import Path

import pytest

from rnnlab.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    """(file, language, code). A block after a line such as "`conf/a.yaml`:" is that file."""
    pattern = r"(?:^`([\w/]+\.\w+)`:\n\n)?^```(bash|python|yaml)\n(.*?)^```"
    return re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for file, language, code in blocks(page):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(code)
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if command := re.match(r"python (train|estimate)\.py(.*)", line):
                assert main(command[1], shlex.split(command[2], comments=True)) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
