# Delimited streams.

cdef inline bint stream_frame(Cursor* cursor, uint64_t max_size, Cursor* frame, Cursor* body) noexcept nogil:
    """Take a whole frame. Nine bytes of a prefix cannot overflow, so a tenth is left to the twin."""
    cdef Cursor ahead = cursor[0]
    cdef uint64_t size
    if not (varint(&ahead, &size, 9) and size <= max_size and take(&ahead, size, body)):
        return False
    return take(cursor, left(cursor[0]) - left(ahead), frame)

def stream_pieces(bytes data not None, uint64_t max_size, bint tagged):
    """Return pieces for the whole frames at the start of `data`, how many frames those are, and where they end.

    The pieces are the payloads. With `tagged` there is only one: the frames, each after the tag of field 1.
    """
    cdef Cursor rest = over_bytes(data), frame, body
    cdef Py_ssize_t count = 0
    cdef list pieces = []
    while stream_frame(&rest, max_size, &frame, &body):
        count += 1
        if not tagged:
            pieces.append(as_bytes(body))
    cdef Py_ssize_t end = len(data) - left(rest)
    cdef char* target
    if tagged and count:
        pieces.append(PyBytes_FromStringAndSize(NULL, end + count))
        target = PyBytes_AS_STRING(pieces[0])
        rest = over_bytes(data)
        while stream_frame(&rest, max_size, &frame, &body):
            target[0] = tag_of(1)
            copy_all(frame, target + 1)
            target += 1 + left(frame)
    return pieces, count, end

@cython.final
cdef class Messages:
    """The twin of `_delimited_readers.Messages`. A Python frame for each small message costs a fifth of its time."""
    cdef object reading, parse, remaining
    cdef object __weakref__

    def __cinit__(self, reading):
        self.reading, self.parse, self.remaining = reading, reading.parse, iter(())

    def __iter__(self):
        return self

    def __next__(self):
        while True:
            with cython.critical_section(self):
                remaining = self.remaining
            payload = next(remaining, None)
            if payload is None:
                remaining = iter(self.reading.more())
                with cython.critical_section(self):
                    self.remaining = remaining
                continue
            try:
                return self.parse(payload)
            except BaseException as error:
                self.reading.skip(error, remaining)

    def close(self):
        self.reading.close()
