cimport cython

from tfproto._codec._byte_set cimport ByteSet

cdef ByteSet DIGITS, _WHITE_SPACE, _PLAIN_IN_A_STRING, _IN_A_WORD
cdef int CLOSING_BRACE, CLOSING_BRACKET, COLON, COMMA, END, LETTER_E, LOWER_CASE, MINUS, OPENING_BRACE
cdef int OPENING_BRACKET, PLUS, POINT, QUOTE, SLASH, ZERO, _MOST_LEVELS

@cython.final
cdef class JsonScanner:
    cdef bytes data
    cdef const char* start_of_data
    cdef Py_ssize_t size, position

    cdef inline int byte_at(self, Py_ssize_t position) except -1
    @cython.locals(byte=int)
    cdef int peek(self) except -1
    cdef bint _skip_comment(self) except -1
    @cython.locals(is_here=bint)
    cdef bint accept(self, int symbol) except -1
    @cython.locals(found=bytes)
    cdef bint accept_word(self, bytes word) except -1
    cdef object unexpected(self, str expected)
    cdef bint has_another_item(self, int closer) except -1
    cdef bytes read_key(self)
    @cython.locals(start=Py_ssize_t)
    cdef bytes read_string(self, str expected)
    cdef bytes _read_string_with_escapes(self, Py_ssize_t end)
    @cython.locals(position=Py_ssize_t, has_sign=bint)
    cdef bytes read_number(self, str expected)
    cdef Py_ssize_t _skip_digits(self, Py_ssize_t start, str expected) except -1
    @cython.locals(has_item=bint)
    cdef int skip_value(self, int level) except -1
