cimport cython
from libc.stdint cimport uint64_t

from tfproto._codec._schema cimport Field

cdef int FLOAT
cdef unsigned char ZERO, MINUS, POINT
cdef uint64_t _ALL_BITS, _DOUBLE_EXPONENT, _FLOAT_EXPONENT
cdef uint64_t[20] _WHOLE_POWERS_OF_TEN
cdef double[120] _POWERS_OF_TEN
cdef double[256] _GAPS
cdef int[256] _MAGNITUDES
cdef double _MARGIN

@cython.final
cdef class NumberPrinter:
    cdef bytearray out

    cdef int write_integer(self, Field field, uint64_t bits) except -1
    cdef int _write_digits(self, uint64_t number, int width) except -1
    cdef bint write_finite(self, Field field, uint64_t bits) except -1
    @cython.locals(exponent=int, fraction=int, magnitude=int, count=int, places=int, digits=uint64_t)
    @cython.locals(gap=double, value=double, scale=double, error=double, allowed=double)
    cdef bint _write_float_quickly(self, uint64_t bits) except -1
    @cython.locals(count=int, magnitude=int)
    cdef int _write_decimal(self, uint64_t digits, int places) except -1
    cdef int _write_with_point(self, uint64_t digits, int places) except -1

cpdef object value_of(Field field, uint64_t bits)
