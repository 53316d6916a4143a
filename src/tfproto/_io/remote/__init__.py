"""Everything that talks to a server: requests, retries, downloads and their cache."""
