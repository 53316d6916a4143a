"""Describe values the way that each expected.json does."""

import hashlib

import numpy as np

LOW_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}


def digest(array, name=None):
    """Numbers are hashed as little-endian bytes in C order, and each string after its length as 8 bytes."""
    array = np.array(array, object) if isinstance(array, bytes) else np.asarray(array)
    if array.dtype == object:
        assert all(type(item) is bytes for item in array.flat)
        name, data = "string", b"".join(len(item).to_bytes(8, "little") + item for item in array.flat)
    else:
        name = name or (array.dtype.metadata or {}).get("tensorflow", array.dtype.name)  # Quantized types.
        data = (np.frombuffer(array.tobytes(), np.uint8) & (1 << LOW_BITS.get(name, 8)) - 1).tobytes()
    return {"dtype": name, "shape": list(array.shape), "sha256": hashlib.sha256(data).hexdigest()}


def ragged(splits, values):
    return {"ragged": {"splits": [digest(level) for level in splits], "values": digest(values)}}


def stored(proto, parse):
    """Describe a TensorProto whose variants are in variant_val, given a parser of plain tensors."""
    if proto.dtype != 21:
        return digest(parse(proto))
    elements = [
        {
            "type_name": each.type_name,
            "metadata": each.metadata.hex(),
            "tensors": [stored(t, parse) for t in each.tensors],
        }
        for each in proto.variant_val
    ]
    return {"dtype": "variant", "shape": [dim.size for dim in proto.tensor_shape.dim], "elements": elements}
