# The time of R/qtl's two-locus scan by EM, on a cross that it carries or on a file. The cross is written out too.
suppressMessages(library(qtl))
given <- jsonlite::fromJSON(file("stdin"))
quietly <- function(value) { capture.output(found <- suppressWarnings(value)); found }
if (is.null(given$carried)) {
  cross <- quietly(read.cross("csv", file = paste0(given$stem, ".csv"), estimate.map = FALSE))
} else {
  cross <- get(data(list = given$carried))
  if (given$carried == "listeria") cross <- subset(cross, chr = 1:19)
  y <- cross$pheno[, 1]
  cross$pheno <- data.frame(y = if (given$model == "binary") as.integer(y < given$below) else y, sex = "m")
  write.cross(cross, "csv", given$stem)
}
seconds <- system.time({
  cross <- calc.genoprob(cross, step = given$step)
  two <- quietly(scantwo(cross, pheno.col = "y", model = given$model, incl.markers = TRUE, verbose = FALSE))
})[["user.self"]]
cat(jsonlite::toJSON(auto_unbox = TRUE, digits = NA, list(seconds = seconds, peaks = as.data.frame(summary(two)))))
