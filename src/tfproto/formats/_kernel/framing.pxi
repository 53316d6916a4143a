# TFRecord frames and table blocks.

# Lengths recur, so each checksum of one is worked out once. A slot holds a length plus one, and its checksum.
cdef enum:
    LENGTH_SLOTS = 8192
cdef uint64_t[LENGTH_SLOTS] known_lengths
cdef uint32_t[LENGTH_SLOTS] known_checksums

cdef inline uint32_t masked(crc, bytes data) except? 0:
    cdef uint32_t plain = crc(data)
    return (plain >> 15 | plain << 17) + 0xA282EAD8U

def intact_records(bytes data not None, Py_ssize_t position, uint64_t max_size, crc):
    """Return the whole, undamaged records from `position` on, and the position after them."""
    cdef Cursor rest = over_bytes(data), body
    cdef uint64_t length, slot
    cdef uint32_t of_length, of_data
    cdef list records = []
    if not skip(&rest, position):
        return records, position
    while copy(&rest, 8, &length) and copy(&rest, 4, &of_length) and length <= max_size:
        if not (take(&rest, length, &body) and copy(&rest, 4, &of_data)):
            break
        slot = length % LENGTH_SLOTS
        if known_lengths[slot] != length + 1:
            known_checksums[slot] = masked(crc, as_bytes(over(&length, 8)))
            known_lengths[slot] = length + 1
        if known_checksums[slot] != of_length:
            break
        record = as_bytes(body)
        if masked(crc, record) != of_data:
            break
        records.append(record)
        position = len(data) - left(rest)
    return records, position

def table_entries(bytes block not None, Py_ssize_t end, int64_t allowance):
    """Return the entries in `block[:end]`, or None. The keys may share `allowance` bytes in all."""
    cdef Cursor whole = over_bytes(block), rest, prefix, suffix, value
    cdef uint64_t shared, fresh, length
    cdef bytes key = b"", previous
    cdef dict entries = {}
    if not take(&whole, end, &rest):
        return None
    while left(rest):
        previous = key
        prefix = over_bytes(previous)
        if not (varint(&rest, &shared, 5) and varint(&rest, &fresh, 5) and varint(&rest, &length, 5)):
            return None
        allowance -= <int64_t>shared
        if allowance < 0 or not (take(&rest, fresh, &suffix) and take(&rest, length, &value)):
            return None
        if shared > <uint64_t>left(prefix):
            return None
        key = PyBytes_FromStringAndSize(NULL, shared + fresh)
        copy(&prefix, shared, PyBytes_AS_STRING(key))
        copy(&suffix, fresh, PyBytes_AS_STRING(key) + shared)
        if entries and compare(over_bytes(key), over_bytes(previous)) <= 0:
            return None
        entries[key] = as_bytes(value)
    return entries
