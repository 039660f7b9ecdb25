"""Makes each call of its input with the Python client, as tests/system/tour.py describes: driver.py URL KEY"""

import base64
import importlib
import json
import sys
import traceback
from enum import Enum
from pathlib import Path
from typing import get_args, get_type_hints

from twolocus_client import AuthenticatedClient
from twolocus_client.types import File

client = AuthenticatedClient(*sys.argv[1:])


def choices(hint):
    return get_args(hint) or [hint]


def parameter(hint, value):
    for kind in choices(hint):
        if isinstance(value, list) and get_args(kind):
            return [parameter(get_args(kind)[0], item) for item in value]
        if isinstance(kind, type) and issubclass(kind, Enum):
            return kind(value)
    return value


def make(call):
    function = importlib.import_module(f"twolocus_client.api.{call['tag']}.{call['operation']}").sync_detailed
    hints = get_type_hints(function)
    arguments = {name: parameter(hints[name], value) for name, value in call["parameters"].items()}
    for kind in choices(hints.get("body")):
        if hasattr(kind, "to_multipart"):
            if "file" in call:
                path = Path(call["file"])
                arguments["body"] = kind(files=[File(path.read_bytes(), path.name)])
        elif "body" in call and hasattr(kind, "from_dict"):
            arguments["body"] = kind.from_dict(call["body"])
    reply = function(client=client, **arguments).parsed
    if isinstance(reply, File):
        return {"bytes": base64.b64encode(reply.payload.read()).decode()}
    return {"value": reply.to_dict() if hasattr(reply, "to_dict") else reply}


for line in sys.stdin:
    try:
        answer = make(json.loads(line))
    except Exception:
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer), flush=True)
