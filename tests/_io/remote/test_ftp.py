"""What FTP and SFTP servers make hard. test_contract.py runs on FTP too."""

import fsspec
import pytest

from tests._io import servers
from tfproto import UnsupportedError
from tfproto.formats import checkpoints, examples, records


def test_where_listings_hide_drafts_one_file_is_written_and_several_are_refused(tmp_path):
    with servers.ftp(tmp_path, like_vsftpd=True) as url:
        with pytest.raises(UnsupportedError, match=r"start with a dot.*force_dot_files"):
            checkpoints.save(f"{url}/run/m", {"w": 1})
        with pytest.raises(UnsupportedError, match="start with a dot"):
            examples.write(f"{url}/train", {"id": [1, 2]}, shards=2)
        assert list(tmp_path.iterdir()) == []
        records.write(f"{url}/a", [b"x"])
        assert list(records.read(f"{url}/a")) == [b"x"]


def test_a_link_that_is_listed_with_its_own_size_is_not_read_short(tmp_path):
    records.write(tmp_path / "seventeen_letters", [b"1", b"2"])  # Its name is as long as its first record.
    (tmp_path / "link").symlink_to("seventeen_letters")
    with servers.ftp(tmp_path, like_vsftpd=True) as url:
        if not fsspec.core.url_to_fs(url)[0].exists("/link"):
            pytest.skip("this fsspec lists a link under its target's name, and so does not find it")
        with pytest.raises(UnsupportedError, match="leads to"):
            list(records.read(f"{url}/link"))


def test_an_ftp_refusal_is_a_permission_error_and_leaves_no_data(tmp_path):
    with servers.ftp(tmp_path) as url:
        with pytest.raises(PermissionError, match="530"):
            records.read(url.replace("dummy", "wrong") + "/a")
        with pytest.raises(PermissionError, match="list and delete"):
            checkpoints.save(url.replace("user", "uploader") + "/m", {"w": 1})
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) == 0


@pytest.fixture
def sftp(tmp_path, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "sftp", {"look_for_keys": False, "allow_agent": False})
    records.write(tmp_path / "all/a.tfrecord", [b"row"])
    with servers.sftp(tmp_path) as url_and_connections:
        yield url_and_connections


def test_sftp_follows_links_to_files_and_folders(sftp, tmp_path):
    url, _ = sftp
    (tmp_path / "chosen").mkdir()
    (tmp_path / "chosen/a.tfrecord").symlink_to("../all/a.tfrecord")
    (tmp_path / "chosen/folder").symlink_to("../all")
    (tmp_path / "chosen/broken").symlink_to("gone")
    for pattern in ("chosen/*.tfrecord", "chosen/f*/*.tfrecord"):
        assert list(records.read(f"{url}/{pattern}")) == [b"row"]
    with pytest.raises(FileNotFoundError, match="broken"):
        list(records.read(f"{url}/chosen/b*"))


def test_sftp_connects_again_after_the_server_has_closed(sftp):
    url, connections = sftp
    for count in (1, 2, 3):
        assert list(records.read(f"{url}/all/a.tfrecord")) == [b"row"]
        assert len(connections) == count
        connections[-1].close()


def test_a_wrong_sftp_password_is_a_permission_error(sftp):
    url, _ = sftp
    with pytest.raises(PermissionError, match="Authentication failed"):
        records.read(url.replace("dummy", "wrong") + "/all/a.tfrecord")
