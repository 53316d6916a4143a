"""Read a repository on the Hugging Face Hub, at one commit.

The Hub allows about 500 API calls in five minutes, and counts downloads apart from those. A file's version is
therefore the commit at which it was found. Its ranges are downloaded at that commit, and need no further check.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from tfproto._io._storage import Stat
from tfproto._io.remote._reader import Info, Reader

_LONGEST_SILENCE = 60


class HubReader(Reader):
    def info(self, system: Any, path: str) -> Info:
        place = system.resolve_path(path)
        if not place.path_in_repo:
            return {"type": "directory"}
        # A download's headers describe a file without an API call. After any failure, as for a folder, ask the API.
        with suppress(Exception):
            headers = _api(system).get_hf_file_metadata(url=_download_url(system, place, place.revision))
            if headers.commit_hash and headers.size is not None:
                return {"type": "file", "size": headers.size, "commit": headers.commit_hash}
        commit = _current_commit(system, place)
        entries = _api(system).get_paths_info(
            place.repo_id, [place.path_in_repo], repo_type=place.repo_type, revision=commit
        )
        if not entries:
            raise FileNotFoundError(path)
        return _as_info(entries[0], commit)

    def list_folder(self, system: Any, path: str) -> list[tuple[str, Info]]:
        place = system.resolve_path(path)
        commit = _current_commit(system, place)
        entries = _api(system).list_repo_tree(
            place.repo_id, place.path_in_repo, repo_type=place.repo_type, revision=commit
        )
        return [(entry.path.rpartition("/")[2], _as_info(entry, commit)) for entry in entries]

    def read_range(
        self, system: Any, path: str, stat: Stat, start: int, stop: int
    ) -> tuple[bytes, Stat | None]:
        import huggingface_hub.utils

        hub: Any = huggingface_hub.utils

        if not stat.version or stat.version[0] != "commit":
            return super().read_range(system, path, stat, start, stop)
        url = _download_url(system, system.resolve_path(path), str(stat.version[1]))
        headers = hub.build_hf_headers(token=system.token)
        headers |= {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        response = hub.get_session().get(url, headers=headers, timeout=_LONGEST_SILENCE)
        hub.hf_raise_for_status(response)
        is_whole_file = len(response.content) == stat.size  # A mirror may ignore the range.
        return response.content[start:stop] if is_whole_file else response.content, stat


def _api(system: Any) -> Any:
    from huggingface_hub import HfApi

    return HfApi(endpoint=system.endpoint, token=system.token)


def _current_commit(system: Any, place: Any) -> str:
    """Return the commit that a path's branch or tag stands at."""
    repository = _api(system).repo_info(
        place.repo_id, repo_type=place.repo_type, revision=place.revision, expand=["sha"]
    )
    return str(repository.sha)


def _download_url(system: Any, place: Any, revision: str) -> str:
    from huggingface_hub import hf_hub_url

    return hf_hub_url(
        place.repo_id,
        place.path_in_repo,
        repo_type=place.repo_type,
        revision=revision,
        endpoint=system.endpoint,
    )


def _as_info(entry: Any, commit: str) -> Info:
    if hasattr(entry, "blob_id"):
        return {"type": "file", "size": entry.size, "commit": commit}
    return {"type": "directory"}
