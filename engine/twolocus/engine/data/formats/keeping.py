"""The markers that an upload asks to keep."""

from dataclasses import replace
from functools import cache, partial

from twolocus.engine.data.chromosomes import likely_name
from twolocus.engine.data.regions import Regions, bare_name
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import Table, examples, note_on
from twolocus.engine.errors import InputError


class Keeping:
    def __init__(self, options: UploadOptions) -> None:
        self._names = {name.casefold(): name for name in options.markers or ()}
        self._regions = Regions(options.regions or ())
        self._likely_name = cache(partial(likely_name, species=options.species))
        self._found, self._chromosomes = set[str](), dict[str, None]()
        self._kept_any = False
        self.everything = not (options.markers or options.regions)

    def wants(self, name: str, chromosome: str | None, position: int | None) -> bool:
        if self.everything:
            return True
        # A variant of a VCF may have several ids.
        named = self._names.keys() & {name.casefold(), *name.casefold().split(";")}
        self._found |= named
        spellings = (chromosome, self._likely_name(chromosome)) if chromosome else ()
        self._chromosomes.update(dict.fromkeys(spellings))
        wanted = bool(named) or any(self._regions.hold(each, position) for each in spellings)
        self._kept_any |= wanted
        return wanted

    def applied_to(self, tables: list[Table]) -> list[Table]:
        """The readers of large formats have already asked, and the others' markers go now."""
        if self.everything:
            return tables
        kept = [
            replace(
                table,
                columns=[
                    column
                    for column in table.columns
                    if not (column.chromosome or column.genotypes)
                    or self.wants(column.name, column.chromosome, column.position)
                ],
            )
            for table in tables
        ]
        if not self._kept_any:
            has = (
                f"The files have markers on the chromosomes {examples(self._chromosomes, 30)}."
                if self._chromosomes
                else "Only formats with a map, such as PLINK and VCF, say which columns are markers."
            )
            raise InputError(f"No marker would be kept. {has}", "/markers" if self._names else "/regions")
        absent = [name for key, name in self._names.items() if key not in self._found]
        unseen = sorted(self._regions.chromosomes - set(map(bare_name, self._chromosomes)))
        notes = note_on("The upload", "markers_not_found", "named markers are in no file", absent)
        notes += note_on("The upload", "markers_not_found", "regions' chromosomes are in no file", unseen)
        return [replace(kept[0], notes=kept[0].notes + notes), *kept[1:]]
