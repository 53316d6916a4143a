"""generated_v1/ is what the first generator made of codegen/own/.

It stands for users' repositories: never generate it again.
"""

from pathlib import Path

from tests.codegen.test_own_protos import ANSWERS, HERE, run_with

STORED = Path(__file__).parent / "generated_v1"


def test_modules_from_the_first_generator_still_work():
    assert run_with([STORED], HERE / "typed_server.py").stdout == ANSWERS
    program = (
        "from acme.odd_names_pb2 import *; print(note.name, NOTE_FIELD_NUMBER, Clashes.Builder_().build_())"
    )
    assert run_with([STORED], "-c", program).stdout == "note 100 \n"
