# What R/qtl makes of a cross: genotype probabilities, and LOD scores by EM.
suppressMessages(library(qtl))
given <- jsonlite::fromJSON(file("stdin"))
quietly <- function(value) { capture.output(found <- suppressWarnings(value)); found }
codes <- if (given$type %in% c("f2", "bc")) c("A", "H", "B", "D", "C") else c("A", "B")
cross <- quietly(read.cross("csv", file = given$file, genotypes = codes, crosstype = given$type, estimate.map = FALSE))
cross <- calc.genoprob(cross, step = given$step)
covariates <- if (length(given$covariates)) as.matrix(cross$pheno[given$covariates])
fit <- function(scan, ...) quietly(scan(cross, pheno.col = "y", model = given$model, addcovar = covariates, tol = 1e-7, ...))
one <- fit(scanone)
two <- fit(scantwo, incl.markers = TRUE, verbose = FALSE)
joint <- qtl:::calc.pairprob(subset(cross, chr = "1"), given$step, 0, 1e-4, "haldane", attr(cross$geno[[1]]$prob, "map"))
cat(jsonlite::toJSON(digits = NA, list(
  chances = lapply(cross$geno, function(each) unname(each$prob)), joint = unname(joint),
  singles = one$lod, pairs = unname(two$lod), peaks = as.data.frame(summary(two))
)))
