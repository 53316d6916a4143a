# Batches of a delimited stream. Code that is written once would have to make a bytes object of each frame to copy it.

cdef inline bint stream_frame(Cursor* cursor, uint64_t max_size, Cursor* frame) noexcept nogil:
    """Take a whole frame, with its prefix. Nine bytes of a prefix cannot overflow, so a tenth is left to the twin."""
    cdef Cursor ahead = cursor[0], body
    cdef uint64_t size
    if not (varint(&ahead, &size, 9) and size <= max_size and take(&ahead, size, &body)):
        return False
    return take(cursor, left(cursor[0]) - left(ahead), frame)

def tagged_frames(bytes data not None, uint64_t max_size):
    """Return the whole frames at the start of `data`, each after the tag of field 1, their count, and their end."""
    cdef Cursor rest = over_bytes(data), frame
    cdef Py_ssize_t count = 0
    while stream_frame(&rest, max_size, &frame):
        count += 1
    cdef Py_ssize_t end = len(data) - left(rest)

    cdef bytes tagged = PyBytes_FromStringAndSize(NULL, end + count)
    cdef char* target = PyBytes_AS_STRING(tagged)
    rest = over_bytes(data)
    while stream_frame(&rest, max_size, &frame):
        target[0] = tag_of(1)
        copy_all(frame, target + 1)
        target += 1 + left(frame)
    return tagged, count, end
