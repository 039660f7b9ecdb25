# R/qtl's two-locus scan of survival in the Listeria cross, at the autosomal markers.
# The input gives the chromosomes on which to time each method.
suppressMessages(library(qtl))
arguments <- jsonlite::fromJSON(file("stdin"))
data(listeria)
cross <- subset(listeria, chr = 1:19, ind = !is.na(listeria$pheno$T264))
cross$pheno$died <- as.integer(cross$pheno$T264 < 264)

timing <- function(method) {
  timed <- calc.genoprob(subset(cross, chr = arguments[[method]]), step = 0)
  seconds <- system.time(suppressWarnings(
    scantwo(timed, pheno.col = "died", model = "binary", method = method, verbose = FALSE)
  ))[["user.self"]]
  list(markers = totmar(timed), seconds = seconds)
}
calls <- pull.geno(cross) - 1
calls[is.na(calls) | calls > 2] <- -1
cat(jsonlite::toJSON(auto_unbox = TRUE, list(
  markers = unname(t(calls)), died = cross$pheno$died, timings = sapply(names(arguments), timing, simplify = FALSE)
)))
