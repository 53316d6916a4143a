cimport cython

from tfproto._codec cimport _decimals
from tfproto._codec._byte_set cimport ByteSet

cdef bint IS_COMPILED
cdef ByteSet DIGITS, _STARTS_A_NAME, _IN_A_NAME, _IN_A_URL, _IN_A_WORD, _HEX_DIGITS, _OCTAL_DIGITS
cdef ByteSet _WHITE_SPACE, _IN_A_COMMENT, _PLAIN_IN_A_STRING
cdef int QUOTE, HASH, APOSTROPHE, PLUS, MINUS, POINT, ZERO, LESS_THAN, BACKSLASH
cdef int CLOSING_BRACKET, LOWER_CASE, LETTER_E, LETTER_F, LETTER_X
cdef int END, DECIMAL, OCTAL_OR_HEX, REAL
cdef size_t _STRETCH
cdef unsigned char[256] _NAMED_ESCAPES

@cython.final
cdef class TextScanner:
    cdef bytes data
    cdef const char* start_of_data
    cdef Py_ssize_t size, position
    cdef bint has_escapes
    cdef bytearray stretch

    cdef inline int byte_at(self, Py_ssize_t position) except -1
    cdef bytes text_since(self, Py_ssize_t start)
    @cython.locals(byte=int)
    cdef int peek(self) except -1
    cdef bint accept(self, int symbol) except -1
    cdef object unexpected(self, str expected)
    cdef bint is_at_name(self) except -1
    @cython.locals(end=Py_ssize_t)
    cdef bint accept_name(self, bytes name) except -1
    cdef bytes read_name(self)
    cdef bytes read_name_in_brackets(self)
    cdef bint skip_debug_marker(self, Py_ssize_t start) except -1
    @cython.locals(kind=int)
    cdef int read_number(self, str expected) except -1
    @cython.locals(digit_count=Py_ssize_t, start_of_exponent=Py_ssize_t)
    cdef Py_ssize_t _skip_fraction_and_exponent(self, Py_ssize_t start, Py_ssize_t position) except -1
    @cython.locals(end=Py_ssize_t)
    cdef double real_since(self, Py_ssize_t start) except? -1
    cdef bint is_at_string(self) except -1
    cdef int read_strings(self, bytearray out) except -1
    @cython.locals(quote=int, position=Py_ssize_t, plain=bytes)
    cdef int _read_quoted(self, bytearray out) except -1
    @cython.locals(data=bytes, count=size_t, byte=cython.uchar, high=int, middle=int, low=int)
    cdef Py_ssize_t _read_usual_escapes(self, Py_ssize_t position, bytearray out) except -1
    cdef bytes _read_block(self)
