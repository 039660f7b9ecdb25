# R/qtl's two-locus scan of survival in the Listeria cross, at the autosomal markers.
suppressMessages(library(qtl))
arguments <- jsonlite::fromJSON(file("stdin"))
data(listeria)
cross <- subset(listeria, chr = 1:19, ind = !is.na(listeria$pheno$T264))
cross$pheno$died <- as.integer(cross$pheno$T264 < 264)

timed <- calc.genoprob(subset(cross, chr = arguments$chromosomes), step = 0)
scan_time <- function(method) {
  system.time(suppressWarnings(
    scantwo(timed, pheno.col = "died", model = "binary", method = method, verbose = FALSE)
  ))[["user.self"]]
}
calls <- pull.geno(cross) - 1
calls[is.na(calls) | calls > 2] <- -1
cat(jsonlite::toJSON(auto_unbox = TRUE, list(
  markers = unname(t(calls)), died = cross$pheno$died, timed_markers = totmar(timed),
  seconds = sapply(arguments$methods, scan_time, simplify = FALSE)
)))
