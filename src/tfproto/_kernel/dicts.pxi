cdef extern from "Python.h":
    int Py_EnterRecursiveCall(const char*) except -1
    void Py_LeaveRecursiveCall()

cdef inline object plain(value, items, readers):
    if items is None:
        return value
    return (<dict>items).get(value, value) if type(items) is dict else to_dict(value, readers)

cpdef dict to_dict(message, readers):
    """The twin of `_plain._to_dict`."""
    cdef dict fields = {}
    cdef int kind
    Py_EnterRecursiveCall(" in to_dict")
    try:
        for field, value in message.ListFields():
            name, kind, items = readers[field]
            if kind == 0:
                fields[name] = plain(value, items, readers)
            elif kind == 1:
                fields[name] = value[:] if items is None else [plain(item, items, readers) for item in value[:]]
            else:
                fields[name] = {key: plain(value[key], items, readers) for key in sorted(value)}
    finally:
        Py_LeaveRecursiveCall()
    return fields
