cimport cython

cdef unsigned char _LIST_TAG

@cython.locals(
    payloads=list,
    listing=bytearray,
    frame=bytes,
    count=Py_ssize_t,
    contents=cython.p_const_char,
    position=Py_ssize_t,
    available=Py_ssize_t,
    largest=Py_ssize_t,
    size=Py_ssize_t,
    start=Py_ssize_t,
    end=Py_ssize_t,
    long_size=object,
)
cpdef tuple _split(bytes data, max_size, bint tagged)

cdef class PayloadIterator:
    cdef readonly object _reading
    cdef object _parse
    cdef list _payloads
