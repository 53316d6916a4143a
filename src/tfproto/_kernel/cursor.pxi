# The one way in which input is read. Only this file looks inside a Cursor. Every Cursor covers a whole buffer,
# or a part that `take`, the bounds check, has cut from another.
# A function that returns false has found too few bytes, or the wrong ones.

cdef extern from *:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    static int lowest_bit(unsigned long long x) { unsigned long i; _BitScanForward64(&i, x); return i; }
    static int highest_bit(unsigned long long x) { unsigned long i; _BitScanReverse64(&i, x); return i; }
    #define prefetch(x)
    #else
    /* A cursor stays in registers only if every function that it passes through is inlined. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #define lowest_bit(x) __builtin_ctzll(x)
    #define highest_bit(x) (63 - __builtin_clzll(x))
    #define prefetch(x) __builtin_prefetch(x)
    #endif
    #define TOP_BITS 0x8080808080808080ULL
    """
    int lowest_bit(uint64_t) nogil
    int highest_bit(uint64_t) nogil
    void prefetch(const void*) nogil
    const uint64_t TOP_BITS

cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end

cdef inline Cursor over(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Cursor cursor
    cursor.at = <const uint8_t*>start
    cursor.end = cursor.at + size
    return cursor

cdef inline Cursor over_bytes(bytes data) noexcept:
    if data is None:
        return over(NULL, 0)
    return over(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))

cdef inline Cursor over_record(record) except *:
    """Take bytes, or a view of bytes that only the reader of a file has, so that nobody can change or release it."""
    if type(record) is not memoryview:
        return over_bytes(record)
    if type(record.obj) is not bytes or not record.c_contiguous:
        raise TypeError("expected a view of bytes")
    return over(PyMemoryView_GET_BUFFER(record).buf, PyMemoryView_GET_BUFFER(record).len)

cdef inline Cursor over_array(array) except *:
    """The caller keeps the array alive. It must be contiguous, and NumPy's, whose memory does not move."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef Cursor cursor = over(view.buf, view.len)
    PyBuffer_Release(&view)
    return cursor

cdef inline Py_ssize_t left(Cursor cursor) noexcept nogil:
    return cursor.end - cursor.at

cdef inline bint take(Cursor* cursor, uint64_t size, Cursor* part) noexcept nogil:
    if size > <uint64_t>left(cursor[0]):
        return False
    part[0] = over(cursor.at, size)
    cursor.at += size
    return True

cdef inline bint skip(Cursor* cursor, uint64_t size) noexcept nogil:
    cdef Cursor part
    return take(cursor, size, &part)

cdef inline bint copy(Cursor* cursor, uint64_t size, void* target) noexcept nogil:
    cdef Cursor part
    if not take(cursor, size, &part):
        return False
    memcpy(target, part.at, size)
    return True

cdef inline bint copy_last(Cursor* cursor, uint64_t size, void* target) noexcept nogil:
    cdef Cursor last = cursor[0]
    return take(&last, left(last) - size, cursor) and copy(&last, size, target)

cdef inline void copy_all(Cursor cursor, void* target) noexcept nogil:
    """Most keys and values are too short to be worth a call, so they are copied as two words that overlap."""
    cdef Py_ssize_t size = left(cursor)
    if 8 <= size <= 16:
        memcpy(target, cursor.at, 8)
        memcpy(<char*>target + size - 8, cursor.end - 8, 8)
    elif 4 <= size < 8:
        memcpy(target, cursor.at, 4)
        memcpy(<char*>target + size - 4, cursor.end - 4, 4)
    elif size:
        memcpy(target, cursor.at, size)

cdef inline bint items(Cursor cursor, uint64_t start, uint64_t stop, int size, Cursor* part) noexcept nogil:
    """Take a range of an array whose items have `size` bytes."""
    if start > stop or stop > <uint64_t>left(cursor):  # So that the products cannot overflow.
        return False
    return skip(&cursor, start * size) and take(&cursor, (stop - start) * size, part)

cdef inline void around(Cursor whole, Cursor part, Cursor* before, Cursor* after) noexcept nogil:
    """Take what lies on both sides of a part that was cut from `whole`."""
    before[0], after[0] = over(whole.at, part.at - whole.at), over(part.end, whole.end - part.end)

cdef inline void expect(Cursor cursor) noexcept nogil:
    prefetch(cursor.at)

cdef inline bytes as_bytes(Cursor cursor):
    return PyBytes_FromStringAndSize(<const char*>cursor.at, left(cursor))

cdef inline str as_text(Cursor cursor):
    return PyUnicode_DecodeUTF8(<const char*>cursor.at, left(cursor), NULL)

cdef inline int compare(Cursor one, Cursor other) noexcept nogil:
    cdef int order = memcmp(one.at, other.at, min(left(one), left(other)))
    return order if order else (left(one) > left(other)) - (left(one) < left(other))

cdef inline int byte(Cursor* cursor) noexcept nogil:
    """Return the next byte, or -1."""
    cdef uint8_t value
    return value if copy(cursor, 1, &value) else -1

cdef inline bint varint(Cursor* cursor, uint64_t* value, int most_bytes) noexcept nogil:
    cdef int number, digit
    value[0] = 0
    for number in range(most_bytes):
        digit = byte(cursor)
        if digit < 0:
            return False
        value[0] |= <uint64_t>(digit & 0x7F) << (7 * number)
        if digit < 0x80:
            return True
    return False

cdef inline bint number_varint(Cursor* cursor, uint64_t* value) noexcept nogil:
    """Read a varint a word at a time. The sizes of a list's numbers vary too much for a branch on each byte."""
    cdef Cursor ahead = cursor[0]
    cdef uint64_t word, stops, rest = 0
    if not copy(&ahead, 8, &word):
        return varint(cursor, value, 10)
    stops = ~word & TOP_BITS
    if stops:
        word &= stops ^ (stops - 1)
        skip(cursor, (lowest_bit(stops) >> 3) + 1)
    elif varint(&ahead, &rest, 2):
        cursor[0] = ahead
    else:
        return False
    word = (word & 0x007F007F007F007FULL) | (word & 0x7F007F007F007F00ULL) >> 1
    word = (word & 0x00003FFF00003FFFULL) | (word & 0x3FFF00003FFF0000ULL) >> 2
    value[0] = (word & 0x000000000FFFFFFFULL) | (word & 0x0FFFFFFF00000000ULL) >> 4 | rest << 56
    return True

cdef inline bint delimited(Cursor* cursor, Cursor* body) noexcept nogil:
    cdef Cursor ahead = cursor[0]
    cdef uint64_t size = byte(&ahead)
    if size < 0x80:
        cursor[0] = ahead
        return take(cursor, size, body)
    return varint(cursor, &size, 5) and size < INT32_MAX and take(cursor, size, body)

cdef inline bint field(Cursor* cursor, int number, Cursor* body) noexcept nogil:
    return byte(cursor) == tag_of(number) and delimited(cursor, body)
