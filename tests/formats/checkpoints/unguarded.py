from tfproto._io._location import Location
from tfproto.formats._arrays._coercion import as_array
from tfproto.formats.checkpoints._storage import _v2_writer


def save_unguarded(prefix, tensors):
    """Write what `checkpoints.save` refuses, as another program might."""
    arrays = [(name, *as_array(value)) for name, value in tensors.items()]
    _v2_writer.write(Location(prefix), arrays, None, {})
    return str(prefix)
