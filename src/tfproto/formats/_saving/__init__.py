"""Writes of several files that take effect together: commit, journal and claims."""
