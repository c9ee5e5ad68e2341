"""The examples in the docs run, and print what the docs show.

The words must be the same, and the figures close. To write the present output into the pages, run:
UPDATE_DOCS=1 pytest tests/docs
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PAGES = (*sorted(DOCS.rglob("*.md")), DOCS.parent / "README.md")
WALKTHROUGHS = [page for page in PAGES if "```console" in page.read_text()]
WALKTHROUGHS.append(DOCS / "tasks/own-controller.md")
#: A command, and the lines up to the next one or the end of its block.
STEP = re.compile(r"^\$ (.+)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)
FIGURE = re.compile(r"\d+(?:,\d{3})*(?:\.(\d+))?")
#: Fits and replays are seeded, but round differently with another processor or maths library.
TOLERANCE = 0.1


@pytest.fixture
def folder(samples, tmp_path):
    (tmp_path / "sample_traces").symlink_to(samples)
    return tmp_path


def words(text):
    return re.findall(r"[A-Za-z]+", text)


def figures(text):
    return [float(it[0].replace(",", "")) for it in FIGURE.finditer(text)]


def close_to(text):
    """Within the tolerance, or one step of the last decimal shown."""
    steps = (1.01 * 10.0 ** -len(it[1]) if it[1] else 0 for it in FIGURE.finditer(text))
    pairs = zip(figures(text), steps, strict=True)
    return [pytest.approx(figure, rel=TOLERANCE, abs=step) for figure, step in pairs]


@pytest.mark.parametrize("file", WALKTHROUGHS, ids=lambda file: file.stem)
def test_a_walkthrough_prints_what_it_shows(file, folder, program):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "COLUMNS": "110"}

    def rerun(step):
        if step[1].startswith("g++"):
            probe = [program("g++"), "-print-file-name=libns3-core.so"]
            if not subprocess.check_output(probe).startswith(b"/"):
                program("libns3-dev")
        shell = [program("bash"), "-o", "pipefail", "-c", step[1]]
        done = subprocess.run(shell, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return f"$ {step[1]}\n{done.stdout}"

    page = file.read_text()
    fresh, steps = STEP.subn(rerun, page)
    assert steps or "```python" in page
    if os.environ.get("UPDATE_DOCS"):
        file.write_text(fresh)
    else:
        assert words(fresh) == words(page)
        assert figures(fresh) == close_to(page)
    if file.parent.name == "tasks":
        for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            subprocess.run([sys.executable, "-c", example], cwd=folder, check=True)


def test_the_python_examples_run(folder, monkeypatch):
    monkeypatch.chdir(folder)
    pages = "".join((DOCS / f"reference/{name}.md").read_text() for name in ("python", "scenarios"))
    examples = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    for example in examples:
        exec(example, {})
    assert (folder / "loss-model.json").exists()


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
