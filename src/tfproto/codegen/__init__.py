"""Compile .proto files into modules and stubs. Needs the extra `codegen`."""


class BuildError(Exception):
    """A fault in the schemas or their source, worded for whoever wrote them."""
