# One point of Figure 1 as an R user would write it, with the first three classical models held to [0, 1].
source("penetrance_models.R")
given <- jsonlite::fromJSON(file("stdin"))
set.seed(1)

constrained <- function(inverse, slope, start, ui, ci, affected, total) {
  loss <- function(beta) deviance_at(inverse(two_factors %*% beta), affected, total)
  gradient <- function(beta) {
    eta <- two_factors %*% beta
    risk <- pmin.int(pmax.int(inverse(eta), 1e-12), 1 - 1e-12)
    drop(2 * crossprod(two_factors, slope(eta) * (total * risk - affected) / (risk * (1 - risk))))
  }
  tryCatch(constrOptim(c(start, 0, 0, 0, 0), loss, gradient, ui, ci)$value, error = function(error) NA)
}

deviances <- function(affected, total) {
  by_glm <- function(link) {
    suppressWarnings(glm.fit(two_factors, affected / pmax(total, 1), total, family = binomial(link)))$deviance
  }
  c(
    min(replicate(3, one_start(allelic[["CAM3(a2/b2)"]], affected, total))),
    constrained(identity, function(eta) 1, 0.5, rbind(two_factors, -two_factors), rep(c(0, -1), each = 9), affected, total),
    constrained(exp, exp, -0.7, -two_factors, rep(0, 9), affected, total),
    constrained(exp, exp, -0.7, -two_factors, rep(0, 9), total - affected, total),
    by_glm("logit"),
    by_glm("probit")
  )
}

risk <- allelic[["CAM3(a2/b2)"]]$risk(c(0.7, 0.7, 0.1))
seconds <- cpu_seconds(accepted <- replicate(given$datasets, {
  total <- drop(rmultinom(1, 250, outer(c(1, 2, 1), c(1, 2, 1))))
  pchisq(deviances(rbinom(9, total, risk), total), c(6, 4, 4, 4, 4, 4), lower.tail = FALSE) > 0.05
}))
cat(jsonlite::toJSON(list(seconds = seconds, accepted = rowMeans(accepted, na.rm = TRUE)), auto_unbox = TRUE))
