"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(<!-- not run: .*? -->\n)?^```(python|sh)\n((?s:.*?))^```$", re.MULTILINE)
MISSING = re.compile(
    r"No module named '(?!rankproof)\w+'|\w+ is not installed|swiftc?: command not found"
)


def examples(page):
    return [(kind, code) for skip, kind, code in EXAMPLE.findall(page.read_text()) if not skip]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    """A page's blocks run in order, and its Python blocks share their variables."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns(".*"))
    steps = (
        code
        if kind == "python"
        else f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)\n"
        for kind, code in examples(page)
    )
    script = tmp_path / "page.py"
    script.write_text("".join(steps))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    if missing := MISSING.search(done.stderr):
        pytest.skip(missing[0])
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_ci_runs_the_test_command_of_the_readme():
    command = re.search(r"^python3 .*pytest.*$", PAGES[0].read_text(), re.MULTILINE)[0]
    assert command in (ROOT / ".ci" / "run").read_text()
