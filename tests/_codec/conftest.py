import pytest

from tests._codec import rare_fields


@pytest.fixture
def kinds():
    return rare_fields.module()
