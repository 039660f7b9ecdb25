"""Refusing a query that does not mean what its sender thinks. A filter that was ignored would list every job."""

from collections import Counter
from typing import Any

from fastapi import Request
from pydantic import BaseModel

from twolocus.engine.errors import InputError
from twolocus.service.bodies import LISTS


async def check_query(request: Request) -> None:
    if not request.scope["query_string"]:
        return
    known, given = _parameters(request.scope["route"]), request.query_params.multi_items()
    uses = Counter(name for name, _ in given)
    for name, value in given:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise InputError(f"There is no such parameter. This route takes {takes}.", parameter=name[:100])
        if not value:
            raise InputError("The parameter is empty. Give it a value, or leave it out.", parameter=name)
        if uses[name] > 1 and name not in LISTS:
            raise InputError("The parameter is given more than once.", parameter=name)


def _parameters(route: Any) -> list[str]:
    names = []
    for field in route.dependant.query_params:
        kind = field.field_info.annotation
        names += (
            list(kind.model_fields)
            if isinstance(kind, type) and issubclass(kind, BaseModel)
            else [field.alias]
        )
    return names
