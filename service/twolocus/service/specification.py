"""The OpenAPI document, in the plain form that client generators get right."""

import json
from typing import Any

from fastapi import FastAPI
from fastapi.encoders import jsonable_encoder
from fastapi.openapi.models import Components
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from twolocus.engine.clustering.request import PredictionRequest
from twolocus.engine.registry import ANALYSES
from twolocus.service.errands import KeepDatasetRequest
from twolocus.service.problems import MEDIA_TYPE
from twolocus.workers.errors import Problem

TAGS = ["analyses", "datasets", "jobs", "service"]
REFERENCE = "#/components/schemas/{model}"


def specification(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        separate_input_output_schemas=False,
    )
    # In the order in which a reader can try them, which is not that of the router.
    paths = sorted(
        document["paths"].items(), key=lambda item: TAGS.index(next(iter(item[1].values()))["tags"][0])
    )
    document["paths"], components = dict(paths), document["components"]
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    unseen: list[Any] = [
        Problem,
        KeepDatasetRequest,
        PredictionRequest,
        *(analysis.request_type for analysis in ANALYSES),
    ]
    schemas = models_json_schema([(model, "validation") for model in unseen], ref_template=REFERENCE)[1][
        "$defs"
    ]
    # Through FastAPI's own model, so that they take the form of the others.
    as_others = jsonable_encoder(Components(schemas=schemas), by_alias=True, exclude_none=True)["schemas"]
    components["schemas"] = dict(sorted((as_others | components["schemas"]).items()))
    for schema in components["schemas"].values():
        _put_d_last(schema)
    components["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"apiKey": []}, {}]
    problem = {MEDIA_TYPE: {"schema": {"$ref": REFERENCE.format(model="Problem")}}}
    for path in document["paths"].values():
        for operation in path.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {"description": "A problem document", "content": problem}
    return dict(_plain(document))


def _put_d_last(schema: dict[str, Any]) -> None:
    """Python's client keeps the unread fields in a variable `d`, so none may remain once it has read the field `d`."""
    if "d" in (properties := schema.get("properties", {})):
        properties["d"] = properties.pop("d")
        schema["additionalProperties"] = False


def _plain(node: Any) -> Any:
    """Optional fields are absent, never null; floats are doubles; fields need no titles to name classes by."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "in" in node:  # R's client can leave a parameter out only if it may be null.
        return node | {"schema": node["schema"] if "anyOf" in node["schema"] else _plain(node["schema"])}
    node = {name: value if name in ("example", "examples") else _plain(value) for name, value in node.items()}
    if {"type": "null"} in node.get("anyOf", []):
        others = [choice for choice in node.pop("anyOf") if choice != {"type": "null"}]
        node = (others[0] if len(others) == 1 else {"anyOf": others}) | node
    if node.get("default", True) is None:
        del node["default"]
    if isinstance(node.get("default"), list):  # R's generator writes these as code that does not parse.
        node["description"] = (
            f"{node.get('description', '')} The default is {json.dumps(node.pop('default'))}.".strip()
        )
    if node.get("type") == "number":
        node["format"] = "double"
    if isinstance(node.get("title"), str) and "properties" not in node and "version" not in node:
        del node["title"]
    return node
