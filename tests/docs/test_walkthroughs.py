"""The examples in the docs run, and print what the docs show, warnings included.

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
def test_a_walkthrough_prints_what_it_shows(file, beside_samples, program):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "COLUMNS": "110"}

    def rerun(step):
        if step[1].startswith("g++"):
            probe = [program("g++"), "-print-file-name=libns3-core.so"]
            if not subprocess.check_output(probe).startswith(b"/"):
                program("libns3-dev")
        shell = [program("bash"), "-o", "pipefail", "-c", step[1]]
        outputs = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(shell, env=environment, text=True, **outputs)
        assert done.returncode == 0, done.stdout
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
            subprocess.run([sys.executable, "-c", example], check=True)


def test_the_python_examples_run(beside_samples):
    pages = "".join((DOCS / f"reference/{name}.md").read_text() for name in ("python", "scenarios"))
    examples = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    for example in examples:
        exec(example, {})
    assert (beside_samples / "loss-model.json").exists()


def headings(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(DOCS.parent)))
def test_links_lead_somewhere(page):
    for name, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not heading or heading in headings(target)
