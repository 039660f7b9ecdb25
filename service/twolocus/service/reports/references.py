"""The sources of the methods."""

PENETRANCE = (
    "Sepúlveda N, Paulino CD, Carneiro J, Penha-Gonçalves C (2007). Allelic penetrance approach as a tool to model "
    "two-locus interaction in complex binary traits. Heredity 99:173–184."
)
EPI2LOC = (
    "Walters RK, Laurin C, Lubke GH (2014). Epi2Loc: an R package to investigate two-locus epistatic models. "
    "Twin Research and Human Genetics 17:272–278."
)
MIXTURE = (
    "Li L, Borges S, Robarge JD, Shen C, Desta Z, Flockhart D (2010). A penalized mixture model approach in "
    "genotype/phenotype association analysis for quantitative phenotypes. Cancer Informatics 9:93–103."
)
RPM = (
    "Culverhouse R, Klein T, Shannon W (2004). Detecting epistatic interactions contributing to quantitative traits. "
    "Genetic Epidemiology 27:141–152."
)
BOUNDARY = (
    "Self SG, Liang KY (1987). Asymptotic properties of maximum likelihood estimators and likelihood ratio tests "
    "under nonstandard conditions. Journal of the American Statistical Association 82:605–610."
)
