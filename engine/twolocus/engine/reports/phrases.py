"""Figures and a request's options, as phrases for a summary or a methods paragraph."""

from twolocus.engine.reports.presentation import Options


def percent(share: float, digits: int = 6) -> str:
    return f"{100 * share:.{digits}g}%"


def counted(count: int, one: str, several: str = "") -> str:
    """Such as "1 sample" and "2,000 samples"."""
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"


def evidence(p_value: float) -> str:
    return f"p = {p_value:.2g}" if p_value > 1e-300 else "p < 1e-300"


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
