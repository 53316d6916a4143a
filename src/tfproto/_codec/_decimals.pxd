cimport cython
from libc.stdint cimport uint64_t

cdef bint IS_COMPILED
cdef int MINUS, NINE, POINT, ZERO, _MOST_EXACT_DIGITS
cdef double[16] _POWERS_OF_TEN

@cython.locals(value=uint64_t, position=Py_ssize_t)
cdef uint64_t integer(bytes data, Py_ssize_t start, Py_ssize_t end) except? 0xFEED
@cython.locals(is_negative=bint, digits=uint64_t, places=Py_ssize_t, position=Py_ssize_t, byte=int, value=double)
cdef double real(bytes data, Py_ssize_t start, Py_ssize_t end) except? -1
cdef double _by_python(bytes text) except? -1
