# Pools the estimates that it reads as JSON: all eight effects together, each by itself, and the interactions at random.
suppressMessages(library(metafor))
input <- jsonlite::fromJSON(file("stdin"), simplifyVector = FALSE)
estimates <- lapply(input, function(study) unlist(study$estimates))
covariances <- lapply(input, function(study) matrix(unlist(study$covariance), 8))
together <- function(kept, ...) {
  effect <- factor(rep(kept, length(input)))
  rma.mv(unlist(lapply(estimates, `[`, kept)), bldiag(lapply(covariances, function(v) v[kept, kept])), mods = ~ effect - 1, ...)
}
fixed <- together(1:8, method = "FE", btt = 5:8)
joint <- together(5:8, method = "FE")
row <- seq_len(4 * length(input))
shape <- kronecker(diag(length(input)), joint$vb)
dimnames(shape) <- list(row, row)
random <- together(5:8, random = ~ 1 | row, R = list(row = shape), Rscale = FALSE, data = data.frame(row = row))
each <- lapply(1:8, function(at) {
  fit <- rma(sapply(estimates, `[`, at), sapply(covariances, `[`, at, at), test = "adhoc", control = list(threshold = 1e-12, stepadj = 0.5, maxiter = 5000))
  c(fit$b, fit$ci.lb, fit$ci.ub, fit$pval, sqrt(fit$tau2), fit$QE)
})
cat(jsonlite::toJSON(list(
  estimates = c(fixed$b), errors = fixed$se, statistic = fixed$QM, q_overall = fixed$QE, q_interaction = joint$QE, each = each,
  random_statistic = random$QM, random_misfit = c(resid(random) %*% solve(random$M, resid(random)))
), digits = 14, auto_unbox = TRUE))
