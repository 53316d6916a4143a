cimport cython

@cython.locals(
    frames=list,
    contents=cython.p_const_char,
    position=Py_ssize_t,
    available=Py_ssize_t,
    largest=Py_ssize_t,
    size=Py_ssize_t,
    start=Py_ssize_t,
    end=Py_ssize_t,
    long_size=object,
)
cpdef tuple _split(bytes data, max_size, bint with_prefixes)

cdef class PayloadIterator:
    cdef readonly object _reading
    cdef object _parse
    cdef list _payloads
