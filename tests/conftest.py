import os

import pytest
from hypothesis import HealthCheck, settings

from tests._io import real_servers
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


@pytest.fixture(scope="session")
def s3_options(tmp_path_factory):
    """The storage options of a MinIO server. The client is kept from looking anywhere else for settings."""
    with pytest.MonkeyPatch.context() as patch, real_servers.minio(tmp_path_factory.mktemp("s3")) as options:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        yield options


@pytest.fixture(scope="session")
def azure_endpoint(tmp_path_factory):
    with real_servers.azurite(tmp_path_factory.mktemp("azure")) as endpoint:
        yield endpoint


def pytest_itemcollected(item):
    if {"s3_options", "azure_endpoint"} & set(getattr(item, "fixturenames", ())):
        item.add_marker(pytest.mark.servers)
