"""Lists what the user docs show, one line each. Run it to add what is new to `released.txt`."""

import dataclasses
import inspect
import json
import re
import types
import typing
from functools import cache
from pathlib import Path

import click
import numpy as np

import pathlens
import pathlens.fit
from pathlens.cli.app import cli
from pathlens.exports import TARGETS, Export
from pathlens.fit.models import MODELS
from pathlens.ingest import Ingested
from pathlens.reports.json import document
from pathlens.store import Store

DOCS = Path(__file__).parents[2] / "docs"
API_MODULES = ("pathlens.api", "pathlens.path.scenario", "pathlens.path.running")
RELEASED = Path(__file__).with_name("released.txt")
#: The type of each command's JSON document, or of its keys.
DOCUMENTS = {
    "analyze": pathlens.Analysis,
    "explain": pathlens.Explanation,
    "flows": pathlens.FlowListing,
    "detect": pathlens.Sharing,
    "fit": pathlens.FitResult,
    "export": Export,
    "whatif": pathlens.WhatIf,
    "compare": pathlens.Comparison,
    "ingest": {"store": str, "sets": list[Ingested]},
    "sql": {"columns": list, "rows": list},
}


def commands():
    context = click.Context(cli)
    return {name: cli.get_command(context, name) for name in cli.list_commands(context)}


def flags(command):
    return [flag for it in command.params if isinstance(it, click.Option) for flag in it.opts]


def _is_array(hint):
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return any(map(_is_array, typing.get_args(hint)))
    return typing.get_origin(hint) is np.ndarray or "NDArray" in str(hint).partition("[")[0]


def keys_of(kind):
    hints = typing.get_type_hints(kind)
    shown = (it.name for it in dataclasses.fields(kind) if it.metadata.get("json", True))
    return {name: hints[name] for name in shown if not _is_array(hints[name])}


def objects_in(hint):
    """The dataclasses that a value of this type may hold, at its first level."""
    origin = typing.get_origin(hint) or hint
    if isinstance(origin, type) and dataclasses.is_dataclass(origin):
        yield origin
    elif origin is pathlens.fit.LossModel:
        yield from MODELS.values()
    else:
        for argument in typing.get_args(hint):
            yield from objects_in(argument)


def json_keys(keys, prefix=""):
    for name, hint in keys.items():
        yield prefix + name
        for kind in objects_in(hint):
            yield from json_keys(keys_of(kind), f"{prefix}{name}.")


def all_json_keys():
    """Each is a command and a path into its document."""
    for command, kind in DOCUMENTS.items():
        for path in json_keys(kind if isinstance(kind, dict) else keys_of(kind)):
            yield command, path


def _callable(name, function):
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self" and not parameter.name.startswith("_"):
            is_keyword = parameter.kind is parameter.KEYWORD_ONLY
            yield f"{name}({'' if is_keyword else f'{position}: '}{parameter.name})"


def _python():
    for name in pathlens.__all__:
        item = getattr(pathlens, name)
        if inspect.isfunction(item):
            yield from _callable(name, item)
            continue
        yield name
        for member, value in inspect.getmembers(item, inspect.isfunction):
            if not member.startswith("_") and value.__module__.startswith(API_MODULES):
                yield from _callable(f"{name}.{member}", value)
    for name in ("Assumptions", "Change", "FlowSeries", "ModelFile", "PathSettings"):
        yield from (f"{name}.{it.name}" for it in dataclasses.fields(getattr(pathlens, name)))
    for method in (
        pathlens.ModelFile.sample,
        pathlens.ModelFile.save,
        pathlens.fit.LossFit.model_file,
    ):
        yield from _callable(method.__qualname__, method)


def surface():
    lines = {f"python {name}" for name in _python()}
    for name, command in commands().items():
        lines |= {f"command {name}", *(f"command {name} {flag}" for flag in flags(command))}
    lines |= {f"json {key}" for key in json.loads(document({}))}
    lines |= {f"target {name}" for name in TARGETS}
    # The summary nests other commands' documents, whose keys need not be listed twice.
    nested = ("flows.", "sharing.", "fit.", "whatif.", "capture.", "overview.", "conversations.")
    lines |= {
        f"json {command} {path}"
        for command, path in all_json_keys()
        if not (command == "analyze" and path.startswith(nested))
    }
    documented = (DOCS / "reference/store.md").read_text()
    with Store.temporary() as store:
        for view in re.findall(r"^## ([a-z_]+)$", documented, re.MULTILINE):
            names = store.connection.table(view).columns
            lines |= {f"column {view}.{name}" for name in names if f"`{name}`" in documented}
    return set(filter(is_shown, lines))


@cache
def _documented_words():
    """In code spans and blocks."""
    text = "".join(page.read_text() for page in DOCS.rglob("*.md"))
    code = re.findall(r"```.*?```|`[^`\n]+`|^    [^\n]+", text, re.DOTALL | re.MULTILINE)
    return set(re.findall(r"[\w-]+", " ".join(code)))


def is_shown(line):
    """`help()` shows all of the Python API."""
    return line.startswith("python ") or re.findall(r"[\w-]+", line)[-1] in _documented_words()


def released():
    return set(RELEASED.read_text().splitlines())


if __name__ == "__main__":
    RELEASED.write_text("".join(f"{line}\n" for line in sorted(released() | surface())))
