from functools import cache
from typing import Any

import msgspec

from ... import __version__
from ...core.calls.operation import Operation
from ...core.catalog import OPERATIONS
from ...core.errors import Code
from ...core.files.uploads import TICKET_HEADER
from ..schemas import arguments_schema

PREFIX = "/api/v1"

_FAILURE = {
    "type": "object",
    "required": ["ok", "error"],
    "properties": {
        "ok": {"const": False},
        "error": {
            "type": "object",
            "required": ["code", "message"],
            "properties": {
                "code": {"enum": [code.name for code in Code]},
                "message": {"type": "string"},
                "details": {"type": "object"},
                "retry_after_seconds": {"type": "integer"},
            },
        },
    },
}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _in_path(name: str) -> list[dict[str, Any]]:
    return [{"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}]


_REFUSAL = {"description": "A refusal", **_json({"$ref": "#/components/schemas/Failure"})}
_PAIRING = {
    "type": "object",
    "required": ["pairing_secret"],
    "properties": {"pairing_secret": {"type": "string"}},
}
_OTHER_ROUTES = {
    "/pairings/redeem": {
        "post": {
            "operationId": "pair",
            "description": "Trade a pairing secret, once, for `api_key`, `agent_id`, `expires_at` and `mcp_url`.",
            "security": [],
            "requestBody": {"required": True, **_json(_PAIRING)},
            "responses": {"200": {"description": "Success", **_json({})}, "default": _REFUSAL},
        }
    },
    "/uploads/{upload_id}/content": {
        "put": {
            "operationId": "upload",
            "description": "The `upload_url` of `file_upload_begin`.",
            "security": [{"ticket": []}],
            "parameters": _in_path("upload_id"),
            "requestBody": {"content": {"application/octet-stream": {}}},
            "responses": {"200": {"description": "The bytes are on disk", **_json({})}, "default": _REFUSAL},
        }
    },
    "/downloads/{token}": {
        "get": {
            "operationId": "download",
            "description": "The `download.url` of `file_get`. It takes one Range.",
            "parameters": _in_path("token"),
            "responses": {"2XX": {"description": "The bytes", "content": {"*/*": {}}}, "default": _REFUSAL},
        }
    },
}


@cache
def openapi_json() -> bytes:
    results, components = msgspec.json.schema_components(
        [operation.result_type for operation in OPERATIONS.values()],
        ref_template="#/components/schemas/{name}",
    )
    paths: dict[str, dict[str, Any]] = {}
    for operation, result in zip(OPERATIONS.values(), results, strict=True):
        paths.setdefault(PREFIX + operation.path, {})[operation.method.lower()] = _describe(operation, result)
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Ryvna", "version": __version__},
        "security": [{"bearer": []}],
        "paths": paths | {PREFIX + path: route for path, route in _OTHER_ROUTES.items()},
        "components": {
            "schemas": components | {"Failure": _FAILURE},
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "ticket": {"type": "apiKey", "in": "header", "name": TICKET_HEADER},
            },
        },
    }
    return msgspec.json.encode(document)


def _describe(operation: Operation, result: dict[str, Any]) -> dict[str, Any]:
    schema = arguments_schema(operation)
    properties, required = schema["properties"], schema.get("required", [])
    in_path = [name for name in properties if f"{{{name}}}" in operation.path]
    in_url = list(properties) if operation.method in ("GET", "DELETE") else in_path
    parameters = [
        {
            "name": name,
            "in": "path" if name in in_path else "query",
            "required": name in required,
            "schema": s,
        }
        for name, s in properties.items()
        if name in in_url
    ]
    if "idempotency_key" in properties:
        parameters.append(
            {"name": "Idempotency-Key", "in": "header", "schema": properties["idempotency_key"]}
        )
    success = {
        "type": "object",
        "required": ["ok", "data"],
        "properties": {"ok": {"const": True}, "data": result},
    }
    described: dict[str, Any] = {
        "operationId": operation.name,
        "tags": ["operations"],
        "description": f"{operation.description} Needs the scope `{operation.scope}`.",
        "parameters": parameters,
        "responses": {
            "200": {"description": "Success", **_json(success)},
            "default": _REFUSAL,
        },
    }
    if in_body := {name: s for name, s in properties.items() if name not in in_url}:
        needed = [name for name in required if name in in_body]
        body = {"type": "object", "properties": in_body, "required": needed, "additionalProperties": False}
        described["requestBody"] = {"required": bool(needed), **_json(body)}
    return described
