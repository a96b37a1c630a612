"""JSON Schemas for arguments, in the plain form that every model provider accepts.

That is: an object at the root, one `type` a property, no `$ref` or `anyOf`, and optional by omission.
"""

from typing import Any

import msgspec

from ..core.calls.operation import Operation


def arguments_schema(operation: Operation) -> dict[str, Any]:
    (struct,) = msgspec.json.schema(operation.signature.type)["$defs"].values()
    schema = {"type": "object", "properties": {name: _plain(s) for name, s in struct["properties"].items()}}
    return schema | ({"required": struct["required"]} if struct["required"] else {})


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    plain = {name: value for name, value in schema.items() if name != "anyOf" and value is not None}
    for option in schema.get("anyOf", ()):
        if option.get("type") != "null":
            plain |= option
    return {"type": "string"} | plain if "enum" in plain else plain
