# Upload a cross, fit models, and read a result and an error: Rscript example.R URL KEY FILE
library(twolocus)
arguments <- commandArgs(trailingOnly = TRUE)
client <- ApiClient$new(base_path = arguments[1], bearer_token = arguments[2])
analyses <- AnalysesApi$new(client)

dataset <- DatasetsApi$new(client)$CreateDataset(files = arguments[3])

request <- PenetranceFitRequest$new(
  dataset_id = dataset$id,
  a = Locus$new(column = "D5M357"),
  b = Locus$new(column = "D13M147"),
  trait = Trait$new(column = "outcome", affected = "died"),
  models = list("IAM(a2/b1)", "additive")
)
job <- analyses$CreatePenetranceFit(request)
while (!job$done) job <- analyses$GetPenetranceFit(job$id, wait = 30)
best <- job$result$models[[1]]
cat(sprintf("%s p_a2=%.3f\n", best$name, best$parameters$p_a2))

request$models <- list("unheard-of")
refusal <- tryCatch(analyses$CreatePenetranceFit(request), ApiException = function(error) error$ApiException)
problem <- Problem$new()$fromJSONString(refusal$body)
cat(sprintf("%d %s\n", problem$status, problem$errors[[1]]$pointer))
