"""Figures and a request's options, as phrases for a summary or a methods paragraph."""

from twolocus.engine.data.accounting import SampleAccount
from twolocus.engine.data.crosses.meiosis import ERROR_RATE
from twolocus.engine.reports.presentation import Options
from twolocus.engine.schema import CROSSES


def percent(share: float, digits: int = 6) -> str:
    return f"{100 * share:.{digits}g}%"


def counted(count: int, one: str, several: str = "") -> str:
    """Such as "1 sample" and "2,000 samples"."""
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"


def evidence(p_value: float) -> str:
    return f"p = {p_value:.2g}" if p_value > 1e-300 else "p < 1e-300"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def listed(values: list[float]) -> str:
    return ", ".join(f"{value:g}" for value in dict.fromkeys(values))


def resampling_of(options: Options, how: str, otherwise: str) -> str:
    return f"{how} ({options['replicates']:,} replicates)" if options.get("replicates") else otherwise


def adjustment_of(options: Options) -> str:
    return f", adjusted for {', '.join(options['covariates'])}" if options.get("covariates") else ""


def status_of(options: Options) -> str:
    """The sentence that defines a binary trait, if the request did."""
    trait = options.get("trait", {})
    for field, relation in (
        ("affected", "was"),
        ("affected_below", "was below"),
        ("affected_above", "was above"),
    ):
        if field in trait:
            return f"A sample counted as affected if {trait.get('column', 'its value')} {relation} {trait[field]}. "
    return ""


def joined(words: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def genotyping_of(account: SampleAccount) -> str:
    """The sentence on missing calls, if any sample was used without one."""
    if not (genotyping := account.genotyping) or not (genotyping.untyped_count or genotyping.cross):
        return ""
    source = "their estimated frequencies"
    if genotyping.cross:
        source = f"a hidden Markov model of {CROSSES[genotyping.cross]}, with Haldane's map function and an error rate of {ERROR_RATE:g}"
    return f"The likelihood was summed over unknown genotypes, whose probabilities came from {source}. "
