# The penetrance models as an R user would write them. Cells run over locus A, then locus B within it.
copies_a <- rep(0:2, each = 3)
copies_b <- rep(0:2, times = 3)
two_factors <- model.matrix(~ factor(copies_a) + factor(copies_b))

expresses <- function(copies, p, q) c(0, p * (1 - q), 1 - (1 - p)^2)[copies + 1]
with_external <- function(internal, external) internal + (1 - internal) * external

allelic <- list(
  "IAM(a2/b2)" = list(size = 5, risk = function(t) {
    with_external(1 - (1 - expresses(copies_a, t[1], t[2])) * (1 - expresses(copies_b, t[3], t[4])), t[5])
  }),
  "IM(a2c/b2i)" = list(size = 5, risk = function(t) {
    with_external(expresses(copies_a, t[1], t[2]) * (1 - expresses(copies_b, t[3], t[4])), t[5])
  }),
  "CAM3(a2/b2)" = list(size = 3, risk = function(t) {
    two_at_a <- dbinom(2, copies_a, t[1]) * (1 - dbinom(0, copies_b, t[2]))
    with_external(two_at_a + dbinom(1, copies_a, t[1]) * dbinom(2, copies_b, t[2]), t[3])
  })
)

deviance_at <- function(risk, affected, total) {
  risk <- pmin.int(pmax.int(risk, 1e-12), 1 - 1e-12)
  2 * sum(dbinom(affected, total, affected / pmax.int(total, 1), log = TRUE) - dbinom(affected, total, risk, log = TRUE))
}

one_start <- function(model, affected, total) {
  loss <- function(t) deviance_at(model$risk(pmin.int(pmax.int(t, 0), 1)), affected, total)
  optim(runif(model$size, 0.02, 0.98), loss, method = "L-BFGS-B", lower = 0, upper = 1)$value
}

cpu_seconds <- function(work) sum(system.time(work)[1:2])
