"""The bytes and the kinds of token that the scanners and parsers compare with."""

from typing import Final

END: Final = 256
"""What a scanner's `peek` gives at the end of the input."""

NEWLINE: Final = ord("\n")
QUOTE: Final = ord('"')
HASH: Final = ord("#")
APOSTROPHE: Final = ord("'")
PLUS: Final = ord("+")
COMMA: Final = ord(",")
MINUS: Final = ord("-")
POINT: Final = ord(".")
SLASH: Final = ord("/")
ZERO: Final = ord("0")
NINE: Final = ord("9")
COLON: Final = ord(":")
SEMICOLON: Final = ord(";")
LESS_THAN: Final = ord("<")
GREATER_THAN: Final = ord(">")
OPENING_BRACKET: Final = ord("[")
BACKSLASH: Final = ord("\\")
CLOSING_BRACKET: Final = ord("]")
OPENING_BRACE: Final = ord("{")
CLOSING_BRACE: Final = ord("}")

LOWER_CASE: Final = 0x20
"""Setting this bit of a letter gives its lower case."""
LETTER_E: Final = ord("e")
LETTER_F: Final = ord("f")
LETTER_N: Final = ord("n")
LETTER_T: Final = ord("t")
LETTER_X: Final = ord("x")

# The kinds of number in text.
DECIMAL, OCTAL_OR_HEX, REAL = range(3)
