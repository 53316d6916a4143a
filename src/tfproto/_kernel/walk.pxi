# Serialized Examples to columns. One pass finds and counts the values, and a second puts them in place.
#
# This is valid because every byte is accounted for: an entry must be one key and then one value, a value at
# most one list, and no key may come twice in a record. Such an encoding has only one reading.

@cython.final
cdef class Walk:
    cdef tuple records  # Keeps alive the bytes that the cursors point into, as `wanted` does.
    cdef tuple wanted
    cdef Cursor* rows
    cdef Column* columns
    cdef int32_t* slots  # A hash table of column numbers plus one.
    cdef Entry* entries
    cdef Column** ordered
    cdef Py_ssize_t row_count, column_count, column_room, entry_count, entry_room, size
    cdef int layout, form
    cdef bint takes_any_key, takes_lists

    def __dealloc__(self):
        for number in range(self.column_count):
            free(self.columns[number].strings)
        free(self.rows)
        free(self.columns)
        free(self.slots)
        free(self.entries)
        free(self.ordered)

    cdef inline int32_t* slot_of(self, Key* key) noexcept nogil:
        cdef uint64_t mask = SLOTS_PER_COLUMN * self.column_room - 1, place = key.hash & mask
        while self.slots[place] and not same_key(&self.columns[self.slots[place] - 1].key, key):
            place = (place + 1) & mask
        return &self.slots[place]

    cdef bint make_room(self, Py_ssize_t room) noexcept nogil:
        cdef Column* columns = <Column*>calloc(room, sizeof(Column))
        cdef int32_t* slots = <int32_t*>calloc(SLOTS_PER_COLUMN * room, sizeof(int32_t))
        cdef Py_ssize_t number
        if not columns or not slots or room > INT32_MAX:
            free(columns)
            free(slots)
            return False
        for number in range(self.column_count):
            columns[number] = self.columns[number]
        free(self.columns)
        free(self.slots)
        self.columns, self.slots, self.column_room = columns, slots, room
        for number in range(self.column_count):
            self.slot_of(&columns[number].key)[0] = number + 1
        return True

    cdef Column* add_column(self, Cursor text) noexcept nogil:
        if self.column_count == self.column_room and not self.make_room(4 * self.column_room):
            return NULL
        cdef Column* column = &self.columns[self.column_count]
        read_key(text, &column.key)
        column.width = -1
        self.column_count += 1
        self.slot_of(&column.key)[0] = self.column_count
        return column

    cdef inline bint add_feature(self, Column* column, Py_ssize_t row, Cursor feature) noexcept nogil:
        cdef Cursor values = feature
        cdef Entry* entries
        if self.form == TALLIES:
            return add_to_tally(column, feature, self.layout)
        cdef int kind = BYTES if self.layout == FEATURE_LISTS else list_in(feature, &values)
        if kind <= NO_KIND:
            return kind == NO_KIND
        if column.kind != NO_KIND and column.kind != kind:
            return False
        column.kind, column.filled_in = kind, row + 1
        if self.form == KINDS:
            return True
        if self.entry_count == self.entry_room:
            self.entry_room = 2 * self.entry_room + 4 * self.row_count + 32
            entries = <Entry*>realloc(self.entries, self.entry_room * sizeof(Entry))
            if not entries:
                return False
            self.entries = entries
        self.entries[self.entry_count] = Entry(values, column - self.columns, row)
        self.entry_count += 1
        return count_values(column, values)

    cdef inline bint find_in_map(self, Cursor entries, Py_ssize_t row) noexcept nogil:
        cdef Cursor entry, text, value
        cdef Key key
        cdef Column* column
        cdef int32_t number
        while left(entries):
            if not (field(&entries, 1, &entry) and field(&entry, 1, &text) and field(&entry, 2, &value)):
                return False
            if left(entry):
                return False
            read_key(text, &key)
            number = self.slot_of(&key)[0]
            if not number and not self.takes_any_key:
                continue
            column = &self.columns[number - 1] if number else self.add_column(text)
            if not column or column.seen_in > row or not self.add_feature(column, row, value):
                return False
            column.seen_in = row + 1
        return True

    cdef bint find(self) noexcept nogil:
        cdef Cursor record, body
        cdef Column* column
        cdef Py_ssize_t row, number
        cdef int tag
        for row in range(self.row_count):
            record = self.rows[row]
            if self.layout == BARE_FEATURES and not self.add_feature(self.columns, row, record):
                return False
            while self.layout != BARE_FEATURES and left(record):
                tag = byte(&record)
                if (tag != tag_of(FEATURES) and tag != tag_of(FEATURE_LISTS)) or not delimited(&record, &body):
                    return False
                if tag == tag_of(self.layout):
                    if not self.find_in_map(body, row):
                        return False
                elif not self.takes_lists and (left(body) or self.form == VALUES):  # Even empty, it tells the class.
                    return False
            for number in range(0 if self.takes_any_key else self.column_count):
                column = &self.columns[number]
                if column.filled_in <= row:
                    if column.required or not self.add_feature(column, row, column.default):
                        return False
        return True

    cdef bint fill(self) noexcept nogil:
        """Put everything in place. Of strings that are to be Python's, only note where they are."""
        cdef Py_ssize_t number
        cdef Entry entry
        cdef Column* column
        cdef Cursor run
        for number in range(self.entry_count):
            entry = self.entries[number]
            column = &self.columns[entry.column]
            if column.validity:
                column.validity[entry.row >> 3] |= 1 << (entry.row & 7)
            close_rows(column, entry.row)
            while next_run(&entry.values, column.kind, &run):
                if column.kind == INTS:
                    if not put_ints(column, run):
                        return False
                elif column.kind == FLOATS:
                    copy_all(run, column.values + 4 * column.done)
                    column.done += left(run) >> 2
                elif self.form != ARROW:
                    column.strings[column.done] = run
                    column.done += 1
                else:
                    column.offsets[column.done + 1] = column.offsets[column.done] + left(run)
                    copy_all(run, column.values + column.offsets[column.done])
                    column.done += 1
        return True

    cdef int fill_objects(self, Column* column) except -1:
        """Strings are freed a column at a time. Making them in that order keeps Python's free lists in order."""
        cdef Py_ssize_t number
        cdef PyObject** targets = <PyObject**>column.values
        for number in range(column.done if column.strings else 0):
            expect(column.strings[min(number + 12, column.done - 1)])
            string = as_bytes(column.strings[number])
            Py_INCREF(string)
            Py_XDECREF(targets[number])
            targets[number] = <PyObject*>string
        return 0

    cdef object allocate(self, Column* column):
        """Return the fields of an `examples._columns.Column`, or the less that the form asks for."""
        if self.form == KINDS:
            return column.kind
        if self.form == TALLIES:
            return [(tally.records, tally.least, tally.most) for tally in column.tallies]
        cdef NumPy np = numpy()
        splits = offsets = validity = None
        if self.form == ARROW and column.kind == BYTES:
            values, offsets = np.empty(column.size, np.uint8), np.empty(column.count + 1, np.int64)
            column.offsets = <int64_t*>address(offsets)
            column.offsets[0] = 0
        else:
            values = np.empty(column.count, np.dtypes[column.kind])
        if self.form != ARROW and column.kind == BYTES:
            column.strings = <Cursor*>malloc((column.count + 1) * sizeof(Cursor))
            if not column.strings:
                raise MemoryError
        column.values = address(values)
        if self.form == VALUES:
            return values if column.kind else None
        if column.width < 0 or not (column.required or left(column.default)):
            splits = np.empty(self.row_count + 1, np.int64)
            column.splits = <int64_t*>address(splits)
            if self.form == ARROW or column.width >= 0:
                validity = np.zeros((self.row_count + 7) >> 3, np.uint8)
                column.validity = <uint8_t*>address(validity)
        return column.kind, values, splits, offsets, validity

    cdef bint without_gil(self, bint (*step)(Walk) noexcept nogil) noexcept:
        if self.size < 1 << 15:  # Getting the GIL back from a busy thread would take longer than the step.
            return step(self)
        cdef void* state = PyEval_SaveThread()
        cdef bint done = step(self)
        PyEval_RestoreThread(state)
        return done

    cdef bint make_rows(self, Py_ssize_t count) noexcept:
        self.row_count = count
        self.rows = <Cursor*>malloc((count + 1) * sizeof(Cursor))
        return self.rows != NULL and 0 <= count <= INT32_MAX

    cdef Walk locate(self, records, wanted, int layout, int form):
        cdef Py_ssize_t number
        self.records = tuple(records)
        if not self.make_rows(len(self.records)):
            return None
        for number in range(self.row_count):
            self.rows[number] = over_record(self.records[number])
            self.size += left(self.rows[number])
        return self.locate_in_rows(wanted, layout, form)

    cdef Walk locate_packed(self, data, offsets, wanted, int layout, int form):
        cdef Py_ssize_t number
        cdef uint64_t[2] bounds
        self.records = (data, offsets)
        cdef Cursor all_rows = over_array(data), starts = over_array(offsets)
        if not self.make_rows((left(starts) >> 3) - 1):
            return None
        for number in range(self.row_count):
            if not (row_range(starts, number, bounds) and items(all_rows, bounds[0], bounds[1], 1, &self.rows[number])):
                return None
        self.size = left(all_rows)
        return self.locate_in_rows(wanted, layout, form)

    cdef Walk locate_in_rows(self, wanted, int layout, int form):
        cdef Column* column
        self.wanted = tuple(wanted or ())
        self.layout, self.form, self.takes_any_key = layout or FEATURES, form, wanted is None
        self.takes_lists = layout != ONLY_FEATURES
        if not self.make_room(4):
            return None
        if self.size >= 1 << 17:
            keep_freed_batches()
        for key, kind, width, default, _ in self.wanted:
            column = self.add_column(over_bytes(key))
            if not column or not BYTES <= kind <= INTS:
                return None
            column.kind, column.width = kind, -1 if width is None else width
            column.required, column.default = default is None, over_bytes(default)
            if layout == FEATURE_LISTS:
                column.default = over_bytes(b"")
        if (layout == BARE_FEATURES and self.column_count != 1) or not self.without_gil(find):
            return None
        return self

    def result(self):
        """Run the second pass, once. Return what was asked for by name, or None."""
        cdef Py_ssize_t number
        cdef Column* column
        if self.ordered:
            return None
        self.ordered = <Column**>malloc((self.column_count + 1) * sizeof(Column*))
        if not self.ordered:
            return None
        for number in range(self.column_count):
            self.ordered[number] = &self.columns[number]
        if self.takes_any_key:
            qsort(self.ordered, self.column_count, sizeof(Column*), key_order)
        cdef dict found = {}
        for number in range(self.column_count):
            column = self.ordered[number]
            try:
                name = as_text(column.key.text)
            except UnicodeDecodeError:
                return None
            found[name] = self.allocate(column)
        if len(found) < self.column_count:  # A key was wanted twice, and its first arrays are gone.
            return None
        if not self.without_gil(fill):
            return None
        for number in range(self.column_count):
            self.fill_objects(&self.columns[number])
            close_rows(&self.columns[number], self.row_count)
        return found

cdef bint find(Walk walk) noexcept nogil:
    return walk.find()

cdef bint fill(Walk walk) noexcept nogil:
    return walk.fill()

def locate(records, wanted, int layout, bint arrow):
    """Run the first pass, and return a Walk or None. `wanted` lists `examples._columns.Want`, or is None for all."""
    return Walk().locate(records, wanted, layout, ARROW if arrow else NUMPY)

def locate_packed(data, offsets, wanted, int layout, bint arrow):
    """Do the same for records that lie end to end in a NumPy array, which only the caller has."""
    return Walk().locate_packed(data, offsets, wanted, layout, ARROW if arrow else NUMPY)

def kinds(records):
    """Return the kind of each feature by name, or None."""
    walk = Walk().locate(records, None, FEATURES, KINDS)
    return walk and walk.result()

def tallies(records, int layout):
    """Return what `examples._census._tallies` yields of one layout, summed by name and kind; or None."""
    walk = Walk().locate(records, None, layout, TALLIES)
    found = walk and walk.result()
    return found and [((name, layout, kind), each) for name in found for kind, each in enumerate(found[name]) if each[0]]

def values(bytes record not None):
    """Return one Example's vectors sorted by name, or None."""
    walk = Walk().locate((record,), None, ONLY_FEATURES, VALUES)
    return walk and walk.result()
