"""The examples in docstrings and docs run in an empty folder, beside the samples."""

from pathlib import Path

import pytest

import pathlens


@pytest.fixture
def beside_samples(tmp_path, monkeypatch):
    (tmp_path / "sample_traces").symlink_to(Path(__file__).with_name("sample_traces"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def _doctest_setting(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("beside_samples")
        request.getfixturevalue("doctest_namespace")["pathlens"] = pathlens
