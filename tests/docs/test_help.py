"""`help()` is enough to call what is public."""

import inspect
import re

import pytest

import pathlens

DOCUMENTED = ("pathlens.api", "pathlens.path.scenario", "pathlens.fit.models.file")


def public():
    for name in pathlens.__all__:
        item = getattr(pathlens, name)
        yield item
        for member, method in inspect.getmembers(item, inspect.isfunction):
            if not member.startswith("_") and method.__module__.startswith(DOCUMENTED):
                yield method


@pytest.mark.parametrize("item", dict.fromkeys(public()), ids=lambda item: item.__qualname__)
def test_help_gives_parameters_result_and_example(item):
    text = inspect.getdoc(item)
    assert ">>> " in text
    if inspect.isfunction(item):
        signature = inspect.signature(item)
        described = re.findall(r"\w+", text.partition("Parameters\n")[2].partition("Examples")[0])
        assert set(signature.parameters) - {"self", *described} == set()
        assert signature.return_annotation in (None, "None") or "Returns\n" in text
