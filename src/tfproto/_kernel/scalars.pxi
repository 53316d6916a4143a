# The summary values of serialized Events, as rows.
#
# Most values of a log differ from an earlier one only in the bytes of their number. Such a value is as valid
# as the earlier one, and of the same series. So Python is asked once about each layout, which is a value with
# zeros for its number, and is handed every other value and event whole.

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_GET_SIZE, PyByteArray_Resize

cdef enum:  # What Python may answer in place of a series.
    UNWANTED = -1
    NOT_PLAIN = -2

cdef enum:
    SLOTS = 4096  # For layouts. One that finds no room within so many tries is asked about each time.
    TRIES = 8
    DT_FLOAT = 1
    DT_DOUBLE = 2

cdef struct Row:
    int64_t series, step
    double wall_time, number

cdef struct Layout:
    Cursor before, after  # The value's bytes on both sides of its number.
    int64_t series

cdef inline bint open_event(Cursor event, Row* row, Cursor* summary) noexcept nogil:
    """Read an Event that has a time, a step and one Summary, which holds values and nothing else."""
    cdef Cursor values, value
    cdef bint has_summary = False
    cdef int tag
    row.step, row.wall_time = 0, 0
    while left(event):
        tag = byte(&event)
        if tag == 1 << 3 | 1:
            if not copy(&event, 8, &row.wall_time):
                return False
        elif tag == 2 << 3:
            if not varint(&event, <uint64_t*>&row.step, 10):
                return False
        elif tag == tag_of(5) and not has_summary and delimited(&event, summary):
            has_summary, values = True, summary[0]
        else:
            return False
    while has_summary and left(values):
        if not field(&values, 1, &value):
            return False
    return has_summary

cdef inline bint number_in_tensor(Cursor tensor, Cursor* number) noexcept nogil:
    """Find the one float or double of a TensorProto that has no more than that, a dtype and a shape."""
    cdef Cursor shape
    cdef int tag, dtype = 0, holder = 0
    while left(tensor):
        tag = byte(&tensor)
        if tag == 1 << 3:
            dtype = byte(&tensor)
            if dtype != DT_FLOAT and dtype != DT_DOUBLE:
                return False
        elif tag == tag_of(2):
            if not delimited(&tensor, &shape):
                return False
        elif holder or not delimited(&tensor, number):
            return False
        else:
            holder = tag or -1
    if dtype == DT_FLOAT:
        return (holder == tag_of(4) or holder == tag_of(5)) and left(number[0]) == 4
    return dtype == DT_DOUBLE and (holder == tag_of(4) or holder == tag_of(6)) and left(number[0]) == 8

cdef inline bint number_in_value(Cursor value, Cursor* number) noexcept nogil:
    """Find the number of a Summary.Value that has one simple_value or tensor, and else only names and metadata."""
    cdef Cursor part
    cdef bint found = False
    cdef int tag
    while left(value):
        tag = byte(&value)
        if tag == tag_of(1) or tag == tag_of(7) or tag == tag_of(9):
            if not delimited(&value, &part):
                return False
        elif found:
            return False
        elif tag == 2 << 3 | 5:
            found = take(&value, 4, number)
            if not found:
                return False
        else:
            found = tag == tag_of(8) and delimited(&value, &part) and number_in_tensor(part, number)
            if not found:
                return False
    return found

cdef inline int64_t series_of(Cursor value, Cursor number, Layout* known, reader) except? -3:
    cdef Layout layout
    cdef Key key
    around(value, number, &layout.before, &layout.after)
    read_key(layout.before, &key)
    cdef Layout* slot = known + key.hash % (SLOTS - TRIES)
    cdef Layout* last = slot + TRIES
    while slot < last and left(slot.before):
        if compare(slot.before, layout.before) == 0 and compare(slot.after, layout.after) == 0:
            return slot.series
        slot += 1
    layout.series, is_final = reader.layout(as_bytes(layout.before) + bytes(left(number)) + as_bytes(layout.after))
    if is_final:
        slot[0] = layout
    return layout.series

cdef inline double widened(Cursor number) noexcept nogil:
    cdef float single = 0
    cdef double wide = 0
    if copy(&number, 8, &wide):
        return wide
    copy(&number, 4, &single)
    return single

def summary_rows(records, bytearray rows not None, reader):
    """Append to `rows`, which only the caller has. `reader` takes `layout`s, and adds each `value` and `event`."""
    cdef tuple fixed = tuple(records)  # Keeps alive the bytes that the layouts point into.
    cdef bytearray slots = bytearray(SLOTS * sizeof(Layout))
    cdef Layout* known = <Layout*>PyByteArray_AS_STRING(slots)
    cdef Cursor summary, value, number
    cdef Row row
    cdef Py_ssize_t index, size
    for index in range(len(fixed)):
        if not open_event(over_bytes(fixed[index]), &row, &summary):
            reader.event(index)
            continue
        while field(&summary, 1, &value):
            row.series = series_of(value, number, known, reader) if number_in_value(value, &number) else NOT_PLAIN
            if row.series == NOT_PLAIN:
                reader.value(as_bytes(value), index, row.step, row.wall_time)
            elif row.series != UNWANTED:
                row.number, size = widened(number), PyByteArray_GET_SIZE(rows)
                PyByteArray_Resize(rows, size + sizeof(Row))
                memcpy(PyByteArray_AS_STRING(rows) + size, &row, sizeof(Row))
