"""Messages as the fields of pydantic models, and as the bodies of FastAPI endpoints."""

import asyncio
from typing import Annotated

import httpx
import jsonschema
import pydantic
import pytest
from fastapi import Body, FastAPI

import tfproto
from tests.programs import run
from tfproto import GraphDef, ModelSpec, NodeDef, OpDef

NODE = NodeDef.from_dict(
    {
        "name": "x",
        "attr": {"n": 2**60, "s": b"\xff", "f": float("inf"), "g": {"func": {"attr": {"T": {"type": 1}}}}},
    }
)
NODE_JSON = {
    "name": "x",
    "attr": {
        "n": {"i": "1152921504606846976"},
        "s": {"s": "/w=="},
        "f": {"f": "Infinity"},
        "g": {"func": {"attr": {"T": {"type": "DT_FLOAT"}}}},
    },
}


class Job(pydantic.BaseModel):
    node: NodeDef
    specs: list[ModelSpec] = []
    op: OpDef | None = None


def test_a_field_goes_through_the_json_form():
    job = Job(node=NODE, specs=[ModelSpec.new_builder().set_version(3)])
    assert job.node is NODE
    assert job.model_dump() == {"node": NODE_JSON, "specs": [{"version": "3"}], "op": None}
    assert Job.model_validate_json(job.model_dump_json()) == Job.model_validate(job.model_dump()) == job


@pytest.mark.parametrize(
    "wrong", [{"nmae": "x"}, {"name": 3}, {"name": b"x"}, OpDef(), "x", None, [1]], ids=repr
)
def test_a_bad_value_is_a_validation_error(wrong):
    with pytest.raises(pydantic.ValidationError) as caught:
        Job(node=wrong)
    assert caught.value.errors()[0]["loc"] == ("node",)


@pytest.mark.parametrize("mode", ["validation", "serialization"])
def test_the_json_schema_describes_the_json_form(mode):
    schema = Job.model_json_schema(mode=mode)
    jsonschema.validate({"node": NODE_JSON, "specs": [{"version": "3"}]}, schema)
    for wrong in ({"name": 3}, {"attr": {"g": {"func": {"attr": {"T": {"type": "DT_FLAOT"}}}}}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"node": wrong}, schema)
    assert schema["$defs"]["NodeDef"]["properties"]["op"]["description"]


def test_messages_with_one_short_name_keep_their_own_schemas():
    class Both(pydantic.BaseModel):
        of_attr: tfproto.AttrValue.ListValue
        of_struct: tfproto.ListValue

    schema = Both.model_json_schema()
    jsonschema.validate({"of_attr": {"i": [1]}, "of_struct": {"values": [{}]}}, schema)
    for wrong in ({"of_attr": {"i": 1}, "of_struct": {}}, {"of_attr": {}, "of_struct": {"values": 1}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema)


def test_an_endpoint_takes_and_returns_a_message():
    app = FastAPI()

    @app.post("/graph")
    def wrap(node: Annotated[NodeDef, Body()]) -> GraphDef:
        return GraphDef(node=[node])

    async def post(body):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
            return await client.post("/graph", json=body)

    assert asyncio.run(post(NODE_JSON)).json() == {"node": [NODE_JSON]}
    refused = asyncio.run(post({"nmae": "x"}))
    assert refused.status_code == 422 and "nmae" in refused.text
    assert "node" in app.openapi()["components"]["schemas"]["GraphDef"]["properties"]


def test_the_core_does_not_import_pydantic():
    program = "import sys, tfproto; tfproto.OpDef().to_json(); print('pydantic_core' in sys.modules)"
    assert run("-c", program).stdout == "False\n"
