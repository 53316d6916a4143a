import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The generator is not in the wheel. It goes last, so that the installed tfproto is the one under test.
sys.path.append(str(Path(__file__).parent.parent / "src"))


@pytest.fixture(scope="session")
def tf():
    """TensorFlow, for tests marked `live`."""
    import tensorflow

    return tensorflow
