# Added to the generated package, which otherwise parses every reply as JSON, and every list as a data frame.

parsed <- function(json) if (is.character(json)) jsonlite::parse_json(json) else json

typed <- function(value, type, package) {
  item_type <- sub("^(array|set|map)[[(](.*).$", "\\2", type)
  if (is.null(value)) return(NULL)
  if (item_type != type) return(lapply(value, typed, item_type, package))
  model <- get0(type, package, inherits = FALSE)
  if (R6::is.R6Class(model)) model$new()$fromJSON(value) else value
}

ApiClient$set("public", "deserializeObj", typed, overwrite = TRUE)

ApiClient$set("public", "DeserializeResponse", overwrite = TRUE, function(reply, type = "character") {
  bytes <- as.raw(reply$response)
  # The generator's name for a file.
  if (type == "data.frame") return(bytes)
  text <- rawToChar(bytes)
  Encoding(text) <- "UTF-8"
  if (type == "character") text else typed(parsed(text), type, loadNamespace("twolocus"))
})

ApiClient$set("public", "WriteFile", overwrite = TRUE, function(reply, path) writeBin(as.raw(reply$response), path))
