from tests._io.conftest import bucket, ftp_server, no_waiting_between_tries, place, s3_options, web

__all__ = ["bucket", "ftp_server", "no_waiting_between_tries", "place", "s3_options", "web"]
