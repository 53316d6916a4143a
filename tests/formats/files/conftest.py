import shutil

import pytest

from tests import corpus


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def take():
    """Copy a file or folder that TensorFlow wrote, under a new name."""

    def copy(fixture, name):
        source = corpus.FIXTURES / fixture
        return (shutil.copytree if source.is_dir() else shutil.copy)(source, name)

    return copy
