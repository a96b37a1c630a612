"""Input schemas in the small part of JSON Schema that every model provider takes.

What is dropped only ever loosens a schema. The server still checks its own arguments.
"""

import re
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

_MOST_PARTS = 2000
_DEEPEST = 32
_TYPES = ("object", "array", "string", "number", "integer", "boolean")
_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_KEPT: dict[str, Any] = {
    **dict.fromkeys(("title", "description", "pattern", "format"), str),
    **dict.fromkeys(("minimum", "maximum"), int | float),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), int),
    "enum": list,
    "default": str | int | float | list | dict,
}


class UnusableError(Exception):
    """Its text says why a tool is left out."""


def portable_schema(schema: Any) -> Schema:
    if not isinstance(schema, dict):
        raise UnusableError("it has no input schema")
    root = _Rewriter(schema).rewrite(schema, ("#",), 0)
    if choices := root.pop("anyOf", None):
        root = _both(root, _either(choices))
    if root.get("type", "object") != "object":
        raise UnusableError("its input is not an object")
    for name in root.setdefault("properties", {}):
        if not _ARGUMENT.fullmatch(name):
            raise UnusableError(f"the name of its argument {name[:70]!r} is not portable")
    kept = {key: root[key] for key in ("description", "properties", "required") if key in root}
    return {"type": "object"} | kept


class _Rewriter:
    def __init__(self, root: Schema) -> None:
        self._root, self._parts = root, 0

    def rewrite(self, schema: Any, within: tuple[str, ...], depth: int) -> Schema:
        self._parts += 1
        if self._parts > _MOST_PARTS or depth > _DEEPEST:
            raise UnusableError("its schema is too large or too deep")
        if isinstance(schema, bool):
            return {}
        if not isinstance(schema, dict):
            raise UnusableError("its schema is not valid")

        def inner(part: Any) -> Schema:
            return self.rewrite(part, within, depth + 1)

        made = {key: schema[key] for key, kind in _KEPT.items() if isinstance(schema.get(key), kind)}
        if "const" in schema:
            made["enum"] = [schema["const"]]
        if values := [each for each in made.pop("enum", ()) if each is not None]:
            made["enum"] = values
        if "properties" in schema:
            fields = _part(schema, "properties", dict)
            made["properties"] = {name: inner(each) for name, each in fields.items()}
        if isinstance(required := schema.get("required"), list):
            made["required"] = [name for name in required if isinstance(name, str)]
        if "items" in schema and not isinstance(schema["items"], list):
            made["items"] = inner(schema["items"])
        if "$ref" in schema:
            made = _both(made, self._inline(_part(schema, "$ref", str), within, depth))
        for each in _part(schema, "allOf", list):
            made = _both(made, inner(each))

        named = schema.get("type", [])
        types = [each for each in (named if isinstance(named, list) else [named]) if each != "null"]
        if any(each not in _TYPES for each in types):
            raise UnusableError("its schema names a type that JSON does not have")
        alternatives = [*_part(schema, "anyOf", list), *_part(schema, "oneOf", list)]
        choices = [inner(each) for each in alternatives if not _is_null(each)]
        if len(types) == 1:
            made["type"] = types[0]
        elif not choices:
            shape = {
                key: made.pop(key) for key in ("properties", "required", "items") if types and key in made
            }
            choices = [_complete({"type": each} | shape) for each in types]
        if len(choices) == 1:
            made = _both(made, choices[0])
        elif choices and ("properties" in made or made.get("type") == "object"):
            made = _both(made, _either(choices))
        elif choices:
            made["anyOf"] = choices
        return _complete(made)

    def _inline(self, reference: str, within: tuple[str, ...], depth: int) -> Schema:
        target: Any = self._root
        first, *steps = reference.split("/")
        try:
            if first != "#":
                raise LookupError
            for step in steps:
                key = unquote(step).replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            raise UnusableError("its schema refers to something that is not in it") from None
        if reference in within:
            # It contains itself, so from here on only its type is told.
            target = {"type": target["type"]} if "type" in target else {}
        return self.rewrite(target, (*within, reference), depth + 1)


def _part(schema: Schema, key: str, kind: type) -> Any:
    if not isinstance(value := schema.get(key, kind()), kind):
        raise UnusableError(f"{key!r} in its schema is not valid")
    return value


def _is_null(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "null"


def _complete(schema: Schema) -> Schema:
    if "type" not in schema and "properties" in schema:
        schema["type"] = "object"
    if "type" not in schema and "enum" in schema and all(isinstance(each, str) for each in schema["enum"]):
        schema["type"] = "string"
    if schema.get("type") == "array":
        schema.setdefault("items", {})
    else:
        schema.pop("items", None)
    fields = schema.get("properties", {})
    required = [name for name in dict.fromkeys(schema.pop("required", ())) if name in fields]
    if schema.get("type") != "object":
        schema.pop("properties", None)
    elif required:
        schema["required"] = required
    return schema


def _both(one: Schema, other: Schema) -> Schema:
    made = other | one
    if "properties" in made:
        made["properties"] = other.get("properties", {}) | one.get("properties", {})
    if required := list(dict.fromkeys([*one.get("required", ()), *other.get("required", ())])):
        made["required"] = required
    return made


def _either(choices: list[Schema]) -> Schema:
    """One object with the properties of all, which requires only what all require."""
    forms: dict[str, list[Schema]] = {}
    for choice in choices:
        for name, form in choice.get("properties", {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    return {
        "properties": {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()},
        "required": [name for name in forms if all(name in each.get("required", ()) for each in choices)],
    }
