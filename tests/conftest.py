import os

import pytest
from hypothesis import HealthCheck, settings

from tests.checkout import Checkout

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session")
def tf():
    """TensorFlow, for tests marked `live`."""
    import tensorflow

    return tensorflow


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "checkout")
