"""Two-locus effects: models and their conversions, variance components, interaction tests and power.

After Walters, Laurin and Lubke (2014), "Epi2Loc: an R package to investigate two-locus epistatic models".
A table is 3 × 3, with locus A in the rows, indexed by copies of allele 2.
"""
