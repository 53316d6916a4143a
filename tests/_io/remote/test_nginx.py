"""Reading from a real web server. test_web.py has the failures that one does not give on demand."""

import shutil
import time
from contextlib import ExitStack
from unittest import mock

import pytest

from tests._io import real_servers
from tests.corpus import FIXTURES
from tfproto import UnsupportedError
from tfproto.formats import checkpoints, examples, files, models, records

pytestmark = pytest.mark.servers

LARGE = [bytes([number]) * 1_000_000 for number in range(14)]


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


@pytest.fixture
def nginx(tmp_path, site):
    with real_servers.nginx(tmp_path, site, real_servers.free_port()) as url:
        yield url


@pytest.mark.parametrize("cache", ["", "simplecache::"])
def test_a_listing_loses_no_name(nginx, site, cache):
    names = ["a&b", "a+b", "a:b", "http_logs", "https", "it's", "long" * 30, "two words", "é"]
    for name in names:
        records.write(site / "d" / f"{name}.tfrecord", [name.encode()])
    assert sorted(map(bytes.decode, records.read(f"{cache}{nginx}/listed/d/*.tfrecord"))) == names


def test_a_folder_is_read_and_verified(nginx, site):
    examples.write(site / "my data/train", {"id": list(range(9))}, shards=3)
    assert list(records.read(f"{nginx}/listed/my data")) == list(records.read(site / "my data"))
    assert list(records.read(f"{nginx}/listed/**/train-*")) == list(records.read(site / "my data"))
    assert files.verify(f"{nginx}/listed/").ok
    with pytest.raises(PermissionError, match="403"):
        records.read(f"{nginx}/unlisted/my data/train-*")


@pytest.mark.parametrize("location", ["listed", "unlisted"])
def test_a_model_opens_with_or_without_listings(nginx, site, location):
    shutil.copytree(FIXTURES / "models/tf2", site / "m")
    names = list(checkpoints.open(site / "m"))
    assert list(models.open(f"{nginx}/{location}/m").variables) == names
    for folder in ("m", "m/"):
        assert list(checkpoints.open(f"{nginx}/{location}/{folder}")) == names


@pytest.mark.parametrize("location", ["listed", "compressed", "without-ranges"])
def test_a_large_file_is_read_in_order_and_where_there_are_ranges_at_random(nginx, site, location):
    records.write(site / "a", LARGE)
    url = f"{nginx}/{location}/a"
    assert list(records.read(url)) == LARGE
    if location == "without-ranges":
        with pytest.raises(UnsupportedError, match="download the file first"):
            records.open(url)[9]
    else:
        assert records.open(url)[9] == LARGE[9]


def test_a_replaced_file_is_an_error(nginx, site):
    records.write(site / "a", LARGE)
    reader = records.read(f"{nginx}/listed/a")
    next(reader)
    time.sleep(1)  # The ETag of nginx is the size, and the time in seconds.
    records.write(site / "a", LARGE[::-1])
    with pytest.raises(OSError, match="replaced"):
        list(reader)


def test_a_read_outlasts_a_restart(tmp_path, site, monkeypatch):
    records.write(site / "a", LARGE)
    port, waits = real_servers.free_port(), []
    with real_servers.nginx(tmp_path, site, port) as url:
        source = records.open(f"{url}/listed/a")
        source.close()  # It forgets the bytes that it holds.
    with ExitStack() as stack:

        def wait(seconds):
            waits.append(seconds)
            if len(waits) == 3:
                stack.enter_context(real_servers.nginx(tmp_path, site, port))

        monkeypatch.setattr("tfproto._io.remote._requests.time", mock.Mock(sleep=wait))
        assert source[7] == LARGE[7]
    assert len(waits) == 3
