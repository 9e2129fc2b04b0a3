# Refit the report's models in R, from the analysis tables that came with it.
#
#   Rscript refit.R [FOLDER]
#
# Needs lmerTest, glmmTMB and emmeans. Reads whichever of the tables below are in FOLDER (by
# default the current one), prints the results, and writes them there as refit_results.csv.
# Last, it compares them with the report's own, in report_results.csv.
#
#   month_ahead.csv       participant, month, probability (that A wins), outcome, correct
#   prospective.csv       participant, correct, top_four
#   participants.csv      participant, accuracy, and any covariates, such as compliance and snr
#   subsamples.csv        the same, from equal-size subsamples
#   tasks.csv             participant, month, preference, score
#   quality_of_life.csv   participant, scale, visit, score
#   choices.csv           participant, trial, experienced, rmse, correct, group (of RMSE)
#   optima.csv            participant, trial, parameter, value
#
# R prints numbers for some fits that the report declines, such as those with separation or with
# fewer than three participants. Log-link models use glmmTMB: glmer's likelihood differs for them.

suppressPackageStartupMessages({
  library(lmerTest)
  library(glmmTMB)
  library(emmeans)
})
options(warn = 1, width = 200)

folder <- c(commandArgs(trailingOnly = TRUE), ".")[1]
results <- NULL

read_table <- function(name) {
  path <- file.path(folder, paste0(name, ".csv"))
  if (!file.exists(path)) return(NULL)
  table <- read.csv(path, colClasses = "character", encoding = "UTF-8", check.names = FALSE,
                    na.strings = "")
  names(table) <- sub("^\ufeff", "", names(table))
  for (column in setdiff(names(table), c("participant", "scale", "parameter", "group", "analysis",
                                         "term"))) {
    values <- sub("^false$", "0", sub("^true$", "1", tolower(table[[column]])))
    table[[column]] <- type.convert(values, as.is = TRUE)
  }
  if (nrow(table) > 0) table
}

# One failed model costs no other.
section <- function(name, code) {
  tryCatch(code, error = function(e) message(name, " was not fitted: ", conditionMessage(e)))
}

record <- function(analysis, term, estimate, df = NA, p = NA) {
  row <- data.frame(analysis, term, estimate = unname(estimate), df = unname(df), p = unname(p))
  results <<- rbind(results, row)
}

record_test <- function(analysis, term, test, estimate = test$estimate) {
  record(analysis, term, estimate, test$parameter, test$p.value)
}

add_holm <- function(analyses, term) {
  tested <- results[results$analysis %in% analyses & results$term %in% term, ]
  if (NROW(tested) > 0) {
    record(tested$analysis, paste(tested$term, "Holm"), tested$estimate, tested$df,
           p.adjust(tested$p, "holm"))
  }
}

# t on one df per participant, less one. Wald's z is too liberal with few participants.
participant_p <- function(coefficient, df, null = 0) {
  2 * pt(-abs((coefficient[[1]] - null) / coefficient[[2]]), df)
}

count <- function(table) length(unique(table$participant))

against_chance <- function(name, answers) {
  answers <- answers[!is.na(answers$correct), ]
  section(name, record_test(name, "t test", t.test(
    tapply(answers$correct, answers$participant, mean), mu = 0.5, alternative = "greater")))
  section(name, record(name, "pooled", mean(answers$correct), NA, binom.test(
    sum(answers$correct), nrow(answers), alternative = "greater")$p.value))
  section(name, {
    fit <- coef(summary(glmer(correct ~ 1 + (1 | participant), answers, binomial, nAGQ = 25)))
    df <- count(answers) - 1
    record(name, "mixed model", plogis(fit[1]), df, pt(fit[1] / fit[2], df, lower.tail = FALSE))
  })
}

trends <- function(table) {
  table <- na.omit(table)
  for (measure in unique(table$measure)) {
    rows <- table[table$measure == measure, ]
    slope <- function(formula) coef(summary(lmer(formula, rows)))["time", ]
    section(measure, tryCatch({
      fit <- slope(value ~ time + (time | participant))
      stopifnot(fit[["df"]] >= 1)
      record(measure, "trend", fit[[1]], fit[["df"]], fit[[5]])
    }, error = function(e) {
      own <- sapply(split(rows, rows$participant), function(x) coef(lm(value ~ time, x))[[2]])
      record_test(measure, "trend", t.test(own))
    }))
    section(measure, {
      fit <- slope(value ~ time + (1 | participant))
      record(measure, "trend, random intercept", fit[[1]], fit[["df"]], fit[[5]])
    })
  }
  add_holm(unique(table$measure), "trend")
}

own_effects <- function(rows) {
  x <- cbind(intercept = rep(1, nrow(rows)))
  for (name in c("month", "preference")) {
    centred <- rows[[name]] - mean(range(rows[[name]]))
    powers <- cbind(centred, centred^2)
    colnames(powers) <- paste(name, c("slope", "curvature"))
    x <- cbind(x, powers[, seq_len(min(length(unique(centred)) - 1, 2)), drop = FALSE])
  }
  if (nrow(x) < 2 * ncol(x) || qr(x)$rank < ncol(x) || mean(rows$score) <= 0) return(NULL)
  glm.fit(x, rows$score, start = c(log(mean(rows$score)), rep(0, ncol(x) - 1)),
          family = gaussian("log"), mustart = rep(mean(rows$score), nrow(x)),
          control = list(epsilon = 1e-12, maxit = 200))$coefficients
}

task_score <- function(tasks) {
  own <- unlist(unname(lapply(split(tasks, tasks$participant), own_effects)))
  effects <- paste(rep(c("preference", "month"), each = 2), c("slope", "curvature"))
  for (effect in effects) {
    section(effect, record_test("task score", effect, t.test(own[names(own) == effect])))
  }
  add_holm("task score", effects)

  both <- c("month", "preference")
  curved <- both[sapply(tasks[both], function(x) length(unique(x)) > 2)]
  models <- list(neither = NULL, preference = "preference", month = "month", both = both,
                 interaction = c(both, "month:preference"))
  for (name in names(models)) section(name, {
    squares <- sprintf("I(%s^2)", intersect(models[[name]], curved))
    formula <- reformulate(c("1", models[[name]], squares, "(1 | participant)"), "score")
    # A flat start lets scores be zero or negative.
    flat <- c(log(mean(tasks$score)), rep(0, length(models[[name]]) + length(squares)))
    family <- gaussian("log")
    family$initialize <- expression({n <- rep(1, nobs); mustart <- rep(mean(y), nobs)})
    fit <- suppressWarnings(glmmTMB(formula, tasks, family, start = list(beta = flat)))
    table <- coef(summary(fit))$cond
    record(paste("task model", name), "AIC", AIC(fit))
    record(paste("task model", name), rownames(table), table[, 1], NA, table[, 4])
  })
}

calibration <- function(predictions) {
  predictions$log_odds <- qlogis(pmin(pmax(predictions$probability, 1e-6), 1 - 1e-6))
  predictions <- predictions[predictions$log_odds != 0, ]
  fit <- coef(summary(glmer(outcome ~ 0 + log_odds + (0 + log_odds | participant), predictions,
                            binomial, nAGQ = 25)))
  df <- count(predictions) - 1
  record("calibration", "slope", fit[1], df, participant_p(fit, df, null = 1))
}

experience <- function(choices, term, by, equal) {
  means <- aggregate(choices["correct"], choices[c("experienced", by)], mean)
  test <- t.test(correct ~ experienced, means, var.equal = equal)
  record_test("experience", term, test, diff(test$estimate))
}

rmse_slope <- function(choices) {
  choices$rmse <- choices$rmse - mean(choices$rmse)  # helps the optimiser; the slope is the same
  fit <- glmmTMB(correct ~ rmse + (rmse | participant), choices, binomial)
  slope <- coef(summary(fit))$cond["rmse", ]
  df <- count(choices) - 1
  record("rmse", "slope", slope[[1]], df, participant_p(slope, df))
}

rmse_anova <- function(choices) {
  choices$group <- factor(choices$group, unique(choices$group[order(choices$rmse)]))
  cells <- aggregate(correct ~ participant + group, choices, mean)
  fit <- lmer(correct ~ group + (1 | participant), cells)
  test <- anova(fit)
  record("rmse", "F", test$`F value`, test$DenDF, test$`Pr(>F)`)
  tukey <- summary(pairs(emmeans(fit, "group", lmer.df = "satterthwaite")))
  record("rmse", as.character(tukey$contrast), tukey$estimate, tukey$df, tukey$p.value)
}

regressions <- function(analysis, people) {
  for (name in setdiff(names(Filter(is.numeric, people)), "accuracy")) section(name, {
    fit <- lm(people$accuracy ~ people[[name]])
    record(analysis, name, coef(fit)[2], fit$df.residual, coef(summary(fit))[2, 4])
  })
}

compare <- function(report) {
  both <- merge(report, results, c("analysis", "term"), all.x = TRUE, suffixes = c("", "_in_R"))
  near <- function(name, scale = identity) {
    ours <- scale(both[[name]])
    theirs <- scale(both[[paste0(name, "_in_R")]])
    is.na(ours) | (!is.na(theirs) & abs(ours - theirs) <= 0.01 * abs(ours) + 1e-4)
  }
  # An SE within 1% can move a small p by more, so p may agree as a z score instead.
  as_z <- function(p) qnorm(pmax(p, 1e-300) / 2)
  agrees <- near("estimate") & near("df") & (near("p") | near("p", as_z))
  cat("\n", sum(agrees), " of the report's ", nrow(both), " results agree with R within 1%.\n",
      sep = "")
  if (!all(agrees)) print(format(both[!agrees, ], digits = 4), row.names = FALSE)
}

if (!is.null(answers <- read_table("month_ahead"))) {
  against_chance("month ahead", answers)
  section("calibration", calibration(answers))
}

if (!is.null(answers <- read_table("prospective"))) {
  against_chance("prospective", answers)
  against_chance("top four", answers[answers$top_four == 1, ])
}

if (!is.null(people <- read_table("participants"))) {
  section("cross-validation", record_test("cross-validation", "t test",
                                          t.test(people$accuracy, mu = 0.5, alternative = "greater")))
  regressions("accuracy against", people)
}

if (!is.null(people <- read_table("subsamples"))) regressions("subsample accuracy against", people)

if (!is.null(tasks <- read_table("tasks"))) {
  section("task score", task_score(na.omit(tasks[c("participant", "month", "preference", "score")])))
}

if (!is.null(scores <- read_table("quality_of_life"))) {
  trends(with(scores, data.frame(participant, measure = scale, time = visit, value = score)))
}

by_trial <- NULL
if (!is.null(choices <- read_table("choices"))) {
  against_chance("validation", choices)
  choices <- choices[!is.na(choices$correct), ]
  section("experience", experience(choices, "Welch", "participant", equal = FALSE))
  section("experience", experience(choices, "Student", c("participant", "trial"), equal = TRUE))
  section("rmse", rmse_slope(choices[!is.na(choices$rmse), ]))
  section("rmse", rmse_anova(choices))
  section("trial effects", by_trial <- with(
    aggregate(correct ~ participant + trial, choices, mean),
    data.frame(participant, measure = "Validation accuracy", time = trial, value = correct)))
}

if (!is.null(optima <- read_table("optima"))) {
  for (name in unique(optima$parameter)) section(name, {
    fit <- lmer(value ~ 1 + (1 | participant), optima[optima$parameter == name, ])
    record(name, c("between SD", "within SD"), as.data.frame(VarCorr(fit))$sdcor)
  })
  by_trial <- rbind(by_trial, with(optima, data.frame(participant, measure = parameter,
                                                      time = trial, value)))
}
if (!is.null(by_trial)) trends(by_trial)

if (is.null(results)) {
  message("There is nothing to fit in ", folder)
} else {
  print(format(results, digits = 4, scientific = 2), row.names = FALSE)
  write.csv(results, file.path(folder, "refit_results.csv"), row.names = FALSE)
  if (!is.null(report <- read_table("report_results"))) compare(report)
}
