from tests._io.conftest import bucket, container, ftp_server, no_waiting_between_tries, place, web

__all__ = ["bucket", "container", "ftp_server", "no_waiting_between_tries", "place", "web"]
