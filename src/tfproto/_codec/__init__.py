"""Text and JSON. The printers read a message's wire bytes, and the parsers write them.

    _printing.py, _parsing.py        What the facade calls. They word the errors.
    _schema.py                       Tables made from the descriptors.
    _wire_reader.py                  Feeds _text_printer.py and _json_printer.py.
    _wire_writer.py                  Is fed by _text_parser.py and _json_parser.py, each of which has a scanner.
    _fit.py, _hashing.py             Two other walks of wire bytes: whether they fit a class, and `hash_code`.

A module with a `.pxd` file is compiled where there is a compiler, and otherwise runs as it is. No number in one ever
leaves the range of its C type, so both ways give the same results.
"""

from tfproto import _kernel

_kernel.prefer_compiled(__path__)
