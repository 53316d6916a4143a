# Dicts and columns to serialized Examples. A message is written from its end, so that the length of each
# field is known by the time that it is needed.

cdef object ndarray = np.ndarray
cdef frozenset NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefd")

cdef struct Source:  # The buffers of an `examples._columns.Column` in Arrow's form.
    Cursor key, values, splits, offsets, validity
    int kind

cdef inline bint row_range(Cursor splits, uint64_t row, uint64_t* bounds) noexcept:
    cdef Cursor pair
    return items(splits, row, row + 2, 8, &pair) and copy(&pair, 16, bounds)

@cython.final
cdef class Encoder:
    cdef uint8_t* start
    cdef Py_ssize_t room, size  # What has been written is the last `size` of `room` bytes.

    def __dealloc__(self):
        free(self.start)

    cdef int grow(self, Py_ssize_t size) except -1:
        cdef Py_ssize_t room = 2 * self.size + size + 4096
        cdef uint8_t* start = <uint8_t*>malloc(room)
        if not start:
            raise MemoryError
        if self.size:
            memcpy(start + room - self.size, self.start + self.room - self.size, self.size)
        free(self.start)
        self.start, self.room = start, room
        return 0

    cdef inline uint8_t* front(self, Py_ssize_t size) except NULL:
        """Make sure of `size` free bytes, and return where they end."""
        if size >= self.room - self.size:
            self.grow(size)
        return self.start + self.room - self.size

    cdef inline int put(self, Cursor data) except -1:
        cdef Py_ssize_t size = left(data)
        copy(&data, size, self.front(size) - size)
        self.size += size
        return 0

    cdef inline int put_varint(self, uint64_t value) except -1:
        cdef uint8_t* end = self.front(10)
        cdef unsigned size = <unsigned>(highest_bit(value | 1) * 9 + 73) >> 6  # The bits, divided by 7.
        cdef uint64_t word = (value & 0x000000000FFFFFFFULL) | (value & 0x00FFFFFFF0000000ULL) << 4
        word = (word & 0x00003FFF00003FFFULL) | (word & 0x0FFFC0000FFFC000ULL) << 2
        word = (word & 0x007F007F007F007FULL) | (word & 0x3F803F803F803F80ULL) << 1 | TOP_BITS
        self.size += size
        if size <= 8:  # A whole word is stored. The bytes before the varint are still free.
            word = word << (64 - 8 * size) & 0x7FFFFFFFFFFFFFFFULL
            memcpy(end - 8, &word, 8)
        else:
            memcpy(end - size, &word, 8)
            end[-1] = 1
            (end - size)[8] = value >> 56
        return 0

    cdef inline int wrap(self, int number, Py_ssize_t mark) except -1:
        """Make a field of what has been written since `size` was `mark`."""
        if self.size - mark < 0x80:
            self.front(2)[-1] = self.size - mark
            self.size += 1
        else:
            self.put_varint(self.size - mark)
        self.front(1)[-1] = tag_of(number)
        self.size += 1
        return 0

    cdef inline int put_string(self, Cursor string) except -1:
        self.put(string)
        return self.wrap(1, self.size - left(string))

    cdef inline int wrap_entry(self, Cursor key, int kind, Py_ssize_t mark) except -1:
        """Make a map entry of the values that have been written since `mark`."""
        if kind != BYTES and self.size > mark:
            self.wrap(1, mark)
        if kind != NO_KIND:
            self.wrap(kind, mark)
        self.wrap(2, mark)
        self.put_string(key)
        return self.wrap(1, mark)

    cdef bytes finish(self):
        self.wrap(1, 0)
        record = as_bytes(over(self.start + self.room - self.size, self.size))
        self.size = 0
        return record

    cdef int put_objects(self, values) except -2:
        """Write a list of Python's own numbers or strings. Return their kind, or -1 for any other list."""
        cdef int kind = NO_KIND, found, overflow
        cdef int64_t whole
        cdef double wide
        cdef float narrow
        cdef list listed = values if type(values) is list else list(values)
        for value in reversed(listed):
            if type(value) is int or type(value) is bool:
                whole = PyLong_AsLongLongAndOverflow(value, &overflow)
                if overflow:
                    return -1
                found = INTS
                self.put_varint(whole)
            elif type(value) is float:
                wide = value
                narrow = <float>wide
                if isinf(narrow) and not isinf(wide):
                    return -1
                found = FLOATS
                self.put(over(&narrow, 4))
            elif type(value) is bytes or type(value) is str:
                found = BYTES
                string = value if type(value) is bytes else (<str>value).encode()
                self.put_string(over_bytes(string))
            else:
                return -1
            if kind != NO_KIND and kind != found:
                return -1
            kind = found
        return kind

    cdef bint put_row(self, Source* source, uint64_t row) except -1:
        cdef uint64_t[2] bounds, ends
        cdef uint64_t number, value
        cdef Cursor part
        cdef Py_ssize_t mark = self.size
        if left(source.validity):
            if not items(source.validity, row >> 3, (row >> 3) + 1, 1, &part):
                return False
            if not byte(&part) >> (row & 7) & 1:
                return True
        if not row_range(source.splits, row, bounds):
            return False
        if source.kind == FLOATS:
            if not items(source.values, bounds[0], bounds[1], 4, &part):
                return False
            self.put(part)
        elif source.kind != NO_KIND:
            number = bounds[1]
            while number > bounds[0]:
                number -= 1
                if source.kind == INTS:
                    if not (items(source.values, number, number + 1, 8, &part) and copy(&part, 8, &value)):
                        return False
                    self.put_varint(value)
                elif row_range(source.offsets, number, ends) and items(source.values, ends[0], ends[1], 1, &part):
                    self.put_string(part)
                else:
                    return False
        self.wrap_entry(source.key, source.kind, mark)
        return True

def example(dict mapping not None):
    """Return a serialized Example, or None unless every value is of the commonest types."""
    cdef Encoder encoder = Encoder()
    cdef Py_ssize_t mark
    cdef int kind
    for name, value in reversed(list(mapping.items())):
        if type(value) is ndarray:
            if not value.size or value.dtype.kind not in "biufO":
                return None
            value = value.ravel().tolist()
        elif type(value) is not list and type(value) is not tuple:
            value = [] if value is None else [value.item() if type(value) in NUMPY_NUMBERS else value]
        mark = encoder.size
        try:
            kind = encoder.put_objects(value)
            if kind < 0 or type(name) is not str:
                return None
            key = (<str>name).encode()
        except UnicodeEncodeError:
            return None
        encoder.wrap_entry(over_bytes(key), kind, mark)
    return encoder.finish() if encoder.size < INT32_MAX - 8 else None

def examples(dict columns not None, uint64_t start, uint64_t stop):
    """Return a range of the rows of columns in Arrow's form, by key, as serialized Examples; or None."""
    cdef Encoder encoder = Encoder()
    cdef list listed = list(columns.items()), records = []
    cdef Py_ssize_t number, count = len(listed)
    cdef uint64_t row
    cdef Cursor nothing = over(NULL, 0)
    cdef Source* sources = <Source*>malloc((count + 1) * sizeof(Source))
    if not sources:
        raise MemoryError
    try:
        for number in range(count):
            key, (kind, values, splits, offsets, validity) = listed[count - 1 - number]
            sources[number] = Source(
                over_bytes(key),
                over_array(values),
                over_array(splits),
                nothing if offsets is None else over_array(offsets),
                nothing if validity is None else over_array(validity),
                kind,
            )
        for row in range(start, stop):
            for number in range(count):
                if not encoder.put_row(&sources[number], row):
                    return None
            records.append(encoder.finish())
        return records
    finally:
        free(sources)
