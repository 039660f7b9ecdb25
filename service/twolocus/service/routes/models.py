"""The catalogue of penetrance models."""

from fastapi import APIRouter

from twolocus.engine.penetrance.meaning import meaning
from twolocus.engine.penetrance.models import catalogue
from twolocus.workers.schema import ReplyModel

router = APIRouter(tags=["analyses"])


class ModelDescription(ReplyModel):
    name: str
    family: str
    loci: int
    parameters: list[str]
    meaning: str


class ModelCatalogue(ReplyModel):
    models: list[ModelDescription]


@router.get("/v1/models")
def list_models() -> ModelCatalogue:
    """Every model that a penetrance fit can try."""
    return ModelCatalogue(
        models=[
            ModelDescription(
                name=name,
                family=model.family,
                loci=loci,
                parameters=list(model.slots),
                meaning=meaning(model),
            )
            for loci in (2, 1)
            for name, model in catalogue(loci).items()
        ]
    )
