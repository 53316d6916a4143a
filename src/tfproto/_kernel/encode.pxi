# Dicts and columns to serialized Examples. A message is written from its end, so that the length of each
# field is known by the time that it is needed.

cdef extern from "Python.h":
    # These take borrowed references, since counting one for each number would take as long as encoding it.
    PyObject* PyList_GET_ITEM(object, Py_ssize_t)
    double PyFloat_AS_DOUBLE(PyObject*)

cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    #define FREE_THREADED 1
    #else
    #define FREE_THREADED 0
    #endif
    """
    const bint FREE_THREADED

cdef struct Source:  # The buffers of an `examples._columns.Column` in Arrow's form.
    Cursor key, values, splits, offsets, validity
    int kind

cdef inline bint row_range(Cursor splits, uint64_t row, uint64_t* bounds) noexcept:
    cdef Cursor pair
    return items(splits, row, row + 2, 8, &pair) and copy(&pair, 16, bounds)

# Each of these writes just before `end`, and returns where it started. The caller has made room.

cdef enum:
    VARINT_ROOM = 10
    FIELD_ROOM = 1 + VARINT_ROOM
    ENTRY_ROOM = 5 * FIELD_ROOM

cdef uint8_t[64] VARINT_SIZES  # By the highest bit.
VARINT_SIZES[:] = [bit // 7 + 1 for bit in range(64)]

cdef inline uint64_t spread_half(uint64_t value) noexcept:
    """Spread the 28 low bits of each half of a word over its 4 bytes."""
    value = (value & 0x00003FFF00003FFFULL) | (value & 0x0FFFC0000FFFC000ULL) << 2
    return value + (value & 0x3F803F803F803F80ULL)

cdef inline uint8_t* put_varint(uint8_t* end, uint64_t value) noexcept:
    # A whole word is stored, since the bytes before the varint are still free.
    cdef unsigned size = VARINT_SIZES[highest_bit(value | 1)]
    cdef uint64_t word
    if value < 1 << 28:
        word = (spread_half(value) | TOP_BITS) << (64 - 8 * size) & 0x7FFFFFFFFFFFFFFFULL
        memcpy(end - 8, &word, 8)
        return end - size
    word = spread_half((value & 0x000000000FFFFFFFULL) | (value & 0x00FFFFFFF0000000ULL) << 4) | TOP_BITS
    if size <= 8:
        word = word << (64 - 8 * size) & 0x7FFFFFFFFFFFFFFFULL
        memcpy(end - 8, &word, 8)
    else:
        memcpy(end - size, &word, 8)
        end[-1] = 1
        (end - size)[8] = value >> 56
    return end - size

cdef inline uint8_t* put_header(uint8_t* end, int number, uint64_t length) noexcept:
    if length < 0x80:
        end -= 1
        end[0] = length
    else:
        end = put_varint(end, length)
    end[-1] = tag_of(number)
    return end - 1

cdef inline uint8_t* put_string(uint8_t* end, Cursor string) noexcept:
    copy_all(string, end - left(string))
    return put_header(end - left(string), 1, left(string))

cdef inline uint8_t* put_int64s(uint8_t* end, Cursor numbers) noexcept:
    cdef Cursor ahead = numbers
    cdef uint64_t value, bits = 0
    cdef uint8_t* target
    while copy(&ahead, 8, &value):  # Going forwards first also lets the processor fetch ahead.
        bits |= value
    if bits < 0x80:  # Masks and small labels have a byte for each number.
        target = end = end - (left(numbers) >> 3)
        while copy(&numbers, 8, &value):
            target[0] = value
            target += 1
    while copy_last(&numbers, 8, &value):
        end = put_varint(end, value)
    return end

cdef inline uint8_t* put_list(uint8_t* front, uint8_t* end, int kind) noexcept:
    """Make a Feature of the values between `front` and `end`."""
    if kind != BYTES and front < end:
        front = put_header(front, 1, end - front)
    return front if kind == NO_KIND else put_header(front, kind, end - front)

cdef inline uint8_t* put_key(uint8_t* front, uint8_t* end, Cursor key) noexcept:
    """Make a map entry of the message between `front` and `end`."""
    front = put_string(put_header(front, 2, end - front), key)
    return put_header(front, 1, end - front)

@cython.final
cdef class Encoder:
    cdef uint8_t* start
    cdef uint8_t* front  # What has been written lies between this and `end`.
    cdef uint8_t* end

    def __dealloc__(self):
        free(self.start)

    cdef inline Py_ssize_t size(self) noexcept:
        return self.end - self.front

    cdef int grow(self, Py_ssize_t needed) except -1:
        cdef Py_ssize_t size = self.size(), room = 2 * size + needed + 4096
        cdef uint8_t* start = <uint8_t*>malloc(room)
        if not start:
            raise MemoryError
        copy_all(over(self.front, size), start + room - size)
        free(self.start)
        self.start, self.front, self.end = start, start + room - size, start + room
        return 0

    cdef inline int reserve(self, Py_ssize_t needed) except -1:
        return self.grow(needed) if needed > self.front - self.start else 0

    cdef inline int wrap_entry(self, Cursor key, int kind, Py_ssize_t mark) except -1:
        """Make a map entry of the values that have been written since the size was `mark`."""
        self.reserve(left(key) + ENTRY_ROOM)
        cdef uint8_t* end = self.end - mark
        self.front = put_key(put_list(self.front, end, kind), end, key)
        return 0

    cdef inline int wrap_field(self, int number, Py_ssize_t mark) except -1:
        """Make a field of what has been written since the size was `mark`."""
        self.reserve(FIELD_ROOM)
        self.front = put_header(self.front, number, self.size() - mark)
        return 0

    cdef bytes take(self):
        """Return what has been written, and start again."""
        cdef Cursor written = over(self.front, self.size())
        self.front = self.end
        return as_bytes(written)

    cdef int put_objects(self, list values) except -2:
        """Write Python's own numbers or strings, if all are of one type. Return their kind, or else -1."""
        cdef Py_ssize_t number = len(values)
        if not number:
            return NO_KIND
        if type(values[0]) is bytes or type(values[0]) is str:
            for value in reversed(values):
                if type(value) is not bytes and type(value) is not str:
                    return -1
                string = value if type(value) is bytes else (<str>value).encode()
                self.reserve(len(<bytes>string) + FIELD_ROOM)
                self.front = put_string(self.front, over_bytes(string))
            return BYTES

        # The list cannot change: no Python code runs from here on, and without a GIL it is a private copy.
        self.reserve(number * VARINT_ROOM)
        cdef uint8_t* front = self.front
        cdef int kind = FLOATS if type(values[0]) is float else INTS
        cdef PyObject* item
        cdef float narrow
        while number:
            number -= 1
            item = PyList_GET_ITEM(values, number)
            if kind == INTS and (item.ob_type == <PyTypeObject*>int or item.ob_type == <PyTypeObject*>bool):
                front = put_varint(front, <int64_t><object>item)
            elif kind == FLOATS and item.ob_type == <PyTypeObject*>float:
                narrow = <float>PyFloat_AS_DOUBLE(item)
                if fabs(PyFloat_AS_DOUBLE(item)) > 1 << 24 and narrow != PyFloat_AS_DOUBLE(item):
                    return -1
                front -= 4
                memcpy(front, &narrow, 4)
            else:
                return -1
        self.front = front
        return kind

    cdef int put_feature(self, value, NumPy np) except -2:
        """Write a value of one of the commonest types as a Feature. Return its kind, or else -1."""
        if type(value) is np.ndarray:
            if not value.size or value.dtype.kind not in "biufO":
                return -1
            value = value.ravel().tolist()
        elif type(value) is tuple or (FREE_THREADED and type(value) is list):
            value = list(value)
        elif type(value) is not list:
            value = [] if value is None else [value.item() if type(value) in np.numbers else value]
        cdef Py_ssize_t mark = self.size()
        cdef int kind = self.put_objects(value)
        if kind >= 0:
            self.reserve(2 * FIELD_ROOM)
            self.front = put_list(self.front, self.end - mark, kind)
        return kind

    cdef int put_steps(self, steps, NumPy np) except -2:
        """Write steps of one kind as a FeatureList. Return that kind, or else -1."""
        cdef Py_ssize_t mark
        cdef int kind, common_kind = NO_KIND
        if type(steps) is np.ndarray and steps.ndim and steps.size and steps.dtype.kind in "biuf":
            steps = steps.reshape(len(steps), -1).tolist()
        elif type(steps) is not list and type(steps) is not tuple:
            return -1
        for value in reversed(tuple(steps)):
            mark = self.size()
            kind = self.put_feature(value, np)
            if kind < 0 or (kind and common_kind and kind != common_kind):
                return -1
            common_kind = common_kind or kind
            self.wrap_field(1, mark)
        return common_kind

    cdef bint put_map(self, dict mapping, int number) except -1:
        """Write a dict as the field FEATURES or FEATURE_LISTS. Return false if a value is unusual."""
        cdef NumPy np = numpy()
        cdef Py_ssize_t start = self.size(), mark
        cdef int kind
        cdef bytes key
        for name, value in reversed(list(mapping.items())):
            mark = self.size()
            try:
                kind = self.put_feature(value, np) if number == FEATURES else self.put_steps(value, np)
                if kind < 0 or type(name) is not str:
                    return False
                key = (<str>name).encode()
            except (OverflowError, UnicodeEncodeError):
                return False
            self.reserve(len(key) + ENTRY_ROOM)
            self.front = put_key(self.front, self.end - mark, over_bytes(key))
        self.wrap_field(number, start)
        return self.size() < INT32_MAX

    cdef inline bint put_row(self, Source* source, uint64_t row) except -1:
        cdef uint64_t[2] bounds, ends
        cdef uint64_t number
        cdef Cursor part
        cdef Py_ssize_t mark = self.size()
        if left(source.validity):
            if not items(source.validity, row >> 3, (row >> 3) + 1, 1, &part):
                return False
            if not byte(&part) >> (row & 7) & 1:
                return True
        if not row_range(source.splits, row, bounds):
            return False
        if source.kind == BYTES:
            number = bounds[1]
            while number > bounds[0]:
                number -= 1
                if not (row_range(source.offsets, number, ends) and items(source.values, ends[0], ends[1], 1, &part)):
                    return False
                self.reserve(left(part) + FIELD_ROOM)
                self.front = put_string(self.front, part)
        elif source.kind == FLOATS:
            if not items(source.values, bounds[0], bounds[1], 4, &part):
                return False
            self.reserve(left(part))
            self.front -= left(part)
            copy_all(part, self.front)
        elif source.kind == INTS:
            if not items(source.values, bounds[0], bounds[1], 8, &part):
                return False
            self.reserve((left(part) >> 3) * VARINT_ROOM)
            self.front = put_int64s(self.front, part)
        self.wrap_entry(source.key, source.kind, mark)
        return True

def example(dict mapping not None):
    """Return a serialized Example, or None unless every value is of the commonest types."""
    cdef Encoder encoder = Encoder()
    return encoder.take() if encoder.put_map(mapping, FEATURES) else None

def sequence_example(dict context not None, dict feature_lists not None):
    """Do the same for a SequenceExample."""
    cdef Encoder encoder = Encoder()
    if feature_lists and not encoder.put_map(feature_lists, FEATURE_LISTS):
        return None
    if context and not encoder.put_map(context, FEATURES):
        return None
    return encoder.take()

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
            encoder.wrap_field(FEATURES, 0)
            records.append(encoder.take())
        return records
    finally:
        free(sources)
