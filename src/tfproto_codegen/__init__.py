"""Build-time code: vendor TensorFlow's schemas, compile them, and generate modules and stubs."""


class BuildError(Exception):
    """A fault in the schemas or their source, worded for the maintainer."""
