"""pyarrow, without the cost of importing it."""

from typing import TYPE_CHECKING, Any

from tfproto.errors import require_extra


class _Pyarrow:
    """Imports pyarrow when it is first used, even by an annotation, since it is optional and slow to load."""

    def __getattr__(self, name: str) -> Any:
        require_extra("arrow", "pyarrow")
        import pyarrow

        setattr(self, name, getattr(pyarrow, name))
        return getattr(pyarrow, name)


if TYPE_CHECKING:
    import pyarrow as pyarrow
else:
    pyarrow = _Pyarrow()
