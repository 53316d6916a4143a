"""Event logs that change while they are followed, and logs at URLs."""

import gzip
import itertools
import json
import subprocess
import sys
import uuid
from unittest import mock

import pytest

from tests._io.conftest import S3
from tests.formats.events.test_events import START, simple
from tests.formats.handmade import record
from tfproto import Event, TruncatedError
from tfproto.formats import events

FOLLOWED = pytest.mark.parametrize("place", ["local", "memory"], indirect=True)
ON_S3_TOO = pytest.mark.parametrize("place", ["local", "memory", S3], indirect=True)


class Folder:
    """Puts whole files in place, as an object store does, and follows them."""

    def __init__(self, place):
        self.place, self.put = place, place.put
        self.put("run/a.tfevents", simple(1))
        self.arriving = events.read(place.base, follow=True, poll_interval=0)

    def remove(self, name):
        self.place.system.rm(f"{self.place.inner}/{name}", recursive=True)

    def news(self):
        """Return the steps that arrive before the follower has slept twice."""
        steps, naps = [], itertools.count()

        def nap(seconds):
            if next(naps) == 1:
                self.put(f"z/{uuid.uuid4()}", START)

        with mock.patch("time.sleep", nap):
            while not (event := next(self.arriving)).file_version:
                steps.append(event.step)
        return steps


@pytest.fixture
def folder(place):
    folder = Folder(place)
    assert folder.news() == [1]
    return folder


@ON_S3_TOO
def test_following_resumes_in_a_record_and_finds_new_files(folder):
    folder.put("run/a.tfevents", simple(1) + simple(2)[:15])
    folder.put("run/b", START[:5])
    assert folder.news() == []
    folder.put("run/a.tfevents", simple(1) + simple(2))
    folder.put("run/b", record(Event(wall_time=1, step=3, summary={}).to_bytes()))
    assert folder.news() == [2, 3]


@ON_S3_TOO
def test_following_outlives_a_deleted_run(folder):
    folder.remove("")
    assert folder.news() == []
    folder.put("next/a.tfevents", simple(2))
    assert folder.news() == [2]


@pytest.mark.parametrize("steps", [[5], [5, 6, 7], [0]])
@FOLLOWED
def test_a_replaced_log_is_followed_from_its_start(folder, steps):
    folder.put("run/a.tfevents", b"".join(map(simple, steps)))
    assert folder.news() == steps


@FOLLOWED
def test_a_log_that_is_copied_again_repeats_nothing(folder):
    whole = b"".join(map(simple, [1, 2, 3]))
    folder.put("run/a.tfevents", whole[:-1])
    assert folder.news() == [2]
    for size in (0, 5, len(simple(1))):
        folder.put("run/a.tfevents", whole[:size])
        assert folder.news() == []
    folder.put("run/a.tfevents", whole)
    assert folder.news() == [3]


@pytest.mark.parametrize("left", [b"", simple(1)], ids=["nothing", "an event"])
@FOLLOWED
def test_a_log_that_stays_cut_is_an_error(folder, left):
    folder.put("run/a.tfevents", simple(1) + simple(2))
    assert folder.news() == [2]
    folder.put("run/a.tfevents", left)
    seconds = mock.patch("time.monotonic", itertools.count().__next__)
    with seconds, pytest.raises(TruncatedError, match=f"cut to {len(left)} bytes"):
        next(folder.arriving)


@FOLLOWED
def test_a_compressed_log_is_followed(folder):
    for steps in ([2], [2, 3]):
        folder.put("run/b.tfevents.gz", gzip.compress(b"".join(map(simple, steps))))
        assert folder.news() == steps[-1:]


@FOLLOWED
def test_a_run_may_be_deleted_between_its_listing_and_its_reading(folder):
    folder.put("a/a.tfevents", simple(2))
    folder.put("b/a.tfevents", simple(3))
    assert next(folder.arriving).step == 2
    for run in ("b", "run"):
        folder.remove(run)
    assert folder.news() == []


def test_a_urls_query_reaches_every_log_and_no_run_name_or_warning(web):
    web.listings = True
    (web.root / "logs/a/train").mkdir(parents=True)
    (web.root / "logs/a/train/x.tfevents").write_bytes(simple(1) + simple(2)[:20])
    web.refuse = lambda handler: (
        403 if "tfevents" in handler.path and "key=s3cret" not in handler.path else None
    )
    for path, run in [("logs", "a/train"), ("logs/a/train/x.tfevents", ".")]:
        with pytest.warns(events.IncompleteLogWarning) as caught:
            assert events.scalars(f"{web.url}/{path}?key=s3cret")["run"].tolist() == [run]
        assert "s3cret" not in str(caught[0].message)


FORKING = """
import gc, json, os, sys
from upath import UPath
from tfproto.formats import events

logdir = UPath(sys.argv[1], **json.loads(sys.argv[2]))
writer = events.Writer(logdir)
writer.scalar("parent", 0, 1)
if not os.fork():
    writer.scalar("child", 0, 3)
    writer.close()
    gc.collect()
    os._exit(0)
assert os.wait()[1] == 0
assert events.scalars(logdir)["tag"].tolist() == ["child"]
writer.scalar("parent", 0, 2)
writer.close()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely once a client has threads")
def test_a_forked_child_and_its_parent_each_upload_a_log(bucket, s3_options):
    arguments = [sys.executable, "-c", FORKING, str(bucket / "run"), json.dumps(s3_options)]
    subprocess.run(arguments, check=True, timeout=60)
    assert sorted(events.scalars(bucket / "run")["step"]) == [1, 2, 3]
