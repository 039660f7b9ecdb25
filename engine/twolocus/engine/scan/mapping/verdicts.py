"""A pair of places, examined as its follow-up test would."""

from dataclasses import replace
from typing import Any

import numpy as np

from twolocus.engine.data.accounting import Account
from twolocus.engine.data.observations import Observations
from twolocus.engine.data.untyped import depends_on_trait, from_calls, from_map
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.result import InteractionTestResult
from twolocus.engine.scan.mapping.genome import Genome
from twolocus.engine.scan.mapping.loading import GenomeReading
from twolocus.engine.scan.verdicts import followed_up


def followed_up_at(
    genome: Genome, reading: GenomeReading, places: tuple[int, int], follow_up: dict[str, Any]
) -> InteractionTestResult | None:
    indices = genome.chromosome_of[list(places)]
    located = [
        (genome.chromosomes[index], int(at - genome.starts[index]))
        for index, at in zip(indices, places, strict=True)
    ]
    loci = [chromosome.locus_at(at) for chromosome, at in located]
    groups, untyped = genome.groups(any(locus.sex_linked for locus in loci)), None
    typed = np.array([locus.codes >= 0 for locus in loci])
    covariates = np.hstack([genome.covariates, np.eye(groups.max() + 1)[groups, 1:]])
    try:
        if not typed.all():
            untyped = from_map(loci, located) if genome.mapped else from_calls(loci, [None, None], groups)
            shares = [(chromosome.calls > 0).mean(axis=0) for chromosome, _ in located]
            untyped = replace(
                untyped, selective=depends_on_trait(np.vstack([typed, *shares]), genome.trait, covariates)
            )
    except InputError:
        return None
    data = Observations(
        untyped.likeliest() if untyped else loci,
        genome.binary,
        genome.trait,
        covariates,
        [""] * covariates.shape[1],
        Account(**dict(reading.account) | {"relatives": None}, a=loci[0].echo, b=loci[1].echo, trait_name=""),
        untransformed=reading.measured,
        sex_groups=groups if groups.any() else None,
        untyped=untyped,
    )
    return followed_up(data, follow_up, genome.request.alpha)
