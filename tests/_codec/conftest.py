import pytest

from tests._codec import every_kind


@pytest.fixture
def kinds():
    return every_kind.module()
