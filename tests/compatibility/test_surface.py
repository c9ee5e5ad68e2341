"""What the docs have shown stays, and everything public is documented."""

import re

import click
import pytest

import pathlens
from tests.compatibility.surface import DOCS, all_json_keys, commands, flags, released, surface


def quoted_words(text):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", text))))


def command_pages():
    return [page.read_text() for page in (DOCS / "commands").glob("*.md")]


def test_nothing_released_has_gone():
    assert sorted(released() - surface()) == []


@pytest.mark.parametrize("name", commands())
def test_a_command_has_help_and_documentation(name):
    command = commands()[name]
    assert f"pathlens {name}" in command.help.partition("Examples:")[2]
    assert all(it.help for it in command.params if isinstance(it, click.Option))
    (own,) = [page for page in command_pages() if f"# pathlens {name}\n" in page]
    shared = (DOCS / "commands/README.md").read_text()
    assert set(flags(command)) - {"--output"} - quoted_words(shared + own) == set()


def test_every_json_key_is_documented():
    keys = {path.rpartition(".")[2] for _, path in all_json_keys()}
    pages = "".join(command_pages()) + (DOCS / "methods/loss-models.md").read_text()
    assert keys - quoted_words(pages) == set()


def test_the_python_api_is_documented():
    methods = {name for name in vars(pathlens.Trace) if not name.startswith("_")}
    assert {*pathlens.__all__, *methods} - quoted_words(
        (DOCS / "reference/python.md").read_text()
    ) == set()
