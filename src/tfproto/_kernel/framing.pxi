# TFRecord frames and table blocks.

# Lengths recur, so each checksum of one is worked out once. A slot holds a length plus one, and its checksum.
cdef enum:
    LENGTH_SLOTS = 8192
cdef uint64_t[LENGTH_SLOTS] known_lengths
cdef uint32_t[LENGTH_SLOTS] known_checksums

cdef enum:
    VIEW_SIZE = 1 << 13  # From this size on, a view of a record is quicker to make than a copy.

cdef inline uint32_t masked(crc, data) except? 0:
    cdef uint32_t plain = crc(data)
    return (plain >> 15 | plain << 17) + 0xA282EAD8U

cdef inline uint32_t checksum_of_length(crc, uint64_t length) except? 0:
    cdef uint64_t slot = length % LENGTH_SLOTS
    if known_lengths[slot] != length + 1:
        known_checksums[slot] = masked(crc, as_bytes(over(&length, 8)))
        known_lengths[slot] = length + 1
    return known_checksums[slot]

def intact_records(bytes data not None, Py_ssize_t position, uint64_t max_size, crc, bint views):
    """Return the whole, undamaged records from `position` on, and the position after them."""
    cdef Cursor rest = over_bytes(data), body
    cdef uint64_t length
    cdef uint32_t of_length, of_data
    cdef list records = []
    if not skip(&rest, position):
        return records, position
    while copy(&rest, 8, &length) and copy(&rest, 4, &of_length) and length <= max_size:
        if not (take(&rest, length, &body) and copy(&rest, 4, &of_data)):
            break
        if views and length >= VIEW_SIZE:
            record = memoryview(data)[position + 12 : position + 12 + length]
        else:
            record = as_bytes(body)
        if checksum_of_length(crc, length) != of_length or masked(crc, record) != of_data:
            break
        records.append(record)
        position = len(data) - left(rest)
    return records, position

def frames(records, crc):
    """Return records as a file holds them."""
    cdef tuple fixed = tuple(records)
    cdef uint64_t length, size = 0
    cdef uint32_t checksum
    for record in fixed:
        size += left(over_bytes(record)) + 16
    cdef bytes framed = PyBytes_FromStringAndSize(NULL, size)
    cdef char* target = PyBytes_AS_STRING(framed)
    for record in fixed:
        length = left(over_bytes(record))
        checksum = checksum_of_length(crc, length)
        memcpy(target, &length, 8)
        memcpy(target + 8, &checksum, 4)
        copy_all(over_bytes(record), target + 12)
        checksum = masked(crc, record)
        memcpy(target + 12 + length, &checksum, 4)
        target += length + 16
    return framed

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
