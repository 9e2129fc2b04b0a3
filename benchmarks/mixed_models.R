# R's side of mixed_models.py: fit FOLDER/cases.json and write FOLDER/expected.json.
suppressPackageStartupMessages({
  library(lmerTest)
  library(glmmTMB)
  library(emmeans)
})
setwd(commandArgs(trailingOnly = TRUE)[1])

read_case <- function(case) {
  if (!is.null(case$r_data)) {
    where <- strsplit(case$r_data, "::")[[1]]
    table <- get(data(list = where[2], package = where[1], envir = environment()))
    write.csv(as.data.frame(table), case$csv, row.names = FALSE)
  }
  read.csv(case$csv, stringsAsFactors = TRUE)
}

# R's default tolerances stop short of the accuracy that is checked here.
tight <- list(rhoend = 1e-10, maxfun = 1e5)

fit_case <- function(case, table) {
  formula <- as.formula(case$formula)
  family <- get(case$family)(link = case$link)
  if (case$link == "identity") {
    lmer(formula, table, REML = case$method == "REML",
         control = lmerControl(optimizer = "bobyqa", optCtrl = tight))
  } else if (case$method == "ML AGQ25") {
    glmer(formula, table, family, nAGQ = 25, control = glmerControl("bobyqa", optCtrl = tight))
  } else {
    glmmTMB(formula, table, family)
  }
}

describe <- function(case) {
  table <- read_case(case)
  fit <- fit_case(case, table)
  tmb <- inherits(fit, "glmmTMB")
  coefficients <- if (tmb) coef(summary(fit))$cond else coef(summary(fit))
  column <- function(name) as.list(setNames(coefficients[, name], rownames(coefficients)))
  blocks <- unname(if (tmb) VarCorr(fit)$cond else VarCorr(fit))
  case$fixed <- column("Estimate")
  case$se <- column("Std. Error")
  case$re_sd <- list(group = as.list(unlist(lapply(blocks, attr, "stddev"))))
  case$logLik <- as.numeric(logLik(fit))
  if (case$family == "gaussian") case$residual_sd <- sigma(fit)
  if (case$link == "identity") case$df_satterthwaite <- column("df")
  if (!is.null(case$factor)) {
    test <- anova(fit)[case$factor, ]
    case$anova <- list(term = case$factor, F = test$`F value`, df2 = test$DenDF, p = test$`Pr(>F)`)
    means <- emmeans(fit, all.vars(str2lang(case$factor)), lmer.df = "satterthwaite", data = table)
    tukey <- summary(pairs(means), infer = TRUE)
    case$tukey <- data.frame(p = tukey$p.value, lower = tukey$lower.CL, se = tukey$SE)
  }
  if (!is.null(case$repeats)) {
    case$seconds <- median(replicate(case$repeats, sum(system.time(fit_case(case, table))[1:2])))
  }
  case
}

cases <- jsonlite::read_json("cases.json")
jsonlite::write_json(lapply(cases, describe), "expected.json", auto_unbox = TRUE, digits = NA)
