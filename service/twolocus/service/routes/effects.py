"""Conversions and power, which answer at once."""

from typing import Annotated

from fastapi import APIRouter, Body

from twolocus.workers.analyses.effects import conversion, power

router = APIRouter(tags=["analyses"])

ConversionBody = Body(openapi_examples={"Effects to penetrances": {"value": conversion.EXAMPLE}})
PowerBody = Body(openapi_examples={"The sample size of a genome-wide test": {"value": power.EXAMPLE}})


@router.post("/v1/conversions", response_model_exclude_none=True)
def convert_model(
    body: Annotated[conversion.ConversionRequest, ConversionBody],
) -> conversion.ConversionResult:
    """Rewrite a two-locus model as a table, as effects in any parameterisation, or as variances."""
    return conversion.answer_conversion(body)


@router.post("/v1/power", response_model_exclude_none=True)
def calculate_power(body: Annotated[power.PowerRequest, PowerBody]) -> power.PowerResult:
    """Solve for a test's power, its sample size, or the smallest effect that it can detect."""
    return power.answer_power(body)
