//! The metrics that a search can optimise, and the rates that are only reported.

use serde::{Deserialize, Serialize};

use super::{DecisionRule, Probabilities, Scorecard, Truth};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    LogLoss,
    Brier,
    Auc,
    AveragePrecision,
    Mcc,
    Accuracy,
    BalancedAccuracy,
    F1,
}

impl Metric {
    pub const ALL: [Metric; 8] = [
        Self::LogLoss,
        Self::Brier,
        Self::Auc,
        Self::AveragePrecision,
        Self::Mcc,
        Self::Accuracy,
        Self::BalancedAccuracy,
        Self::F1,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::LogLoss => "log_loss",
            Self::Brier => "brier",
            Self::Auc => "auc",
            Self::AveragePrecision => "average_precision",
            Self::Mcc => "mcc",
            Self::Accuracy => "accuracy",
            Self::BalancedAccuracy => "balanced_accuracy",
            Self::F1 => "f1",
        }
    }

    pub fn lower_is_better(self) -> bool {
        matches!(self, Self::LogLoss | Self::Brier)
    }

    /// Whether it scores labels, and so depends on the threshold.
    pub fn scores_labels(self) -> bool {
        matches!(self, Self::Mcc | Self::Accuracy | Self::BalancedAccuracy | Self::F1)
    }

    /// Turns a score into a number of which more is better, and back.
    pub fn oriented(self, score: f64) -> f64 {
        if self.lower_is_better() { -score } else { score }
    }

    /// Each row's label is its likeliest class.
    pub fn score(self, truth: &Truth, predicted: &Probabilities) -> f64 {
        Scorecard::new(truth, predicted, DecisionRule::Likeliest).score(self, &truth.weights)
    }
}

/// A share of one margin of the confusion matrix. Alone, each is best at a useless extreme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    Sensitivity,
    Specificity,
    Ppv,
    Npv,
}

/// What an evaluation reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Metric(Metric),
    Rate(Rate),
}

impl Measure {
    pub const ALL: [Measure; 12] = [
        Self::Metric(Metric::Auc),
        Self::Metric(Metric::AveragePrecision),
        Self::Metric(Metric::Mcc),
        Self::Metric(Metric::LogLoss),
        Self::Metric(Metric::Brier),
        Self::Metric(Metric::Accuracy),
        Self::Metric(Metric::BalancedAccuracy),
        Self::Metric(Metric::F1),
        Self::Rate(Rate::Sensitivity),
        Self::Rate(Rate::Specificity),
        Self::Rate(Rate::Ppv),
        Self::Rate(Rate::Npv),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Metric(metric) => metric.name(),
            Self::Rate(Rate::Sensitivity) => "sensitivity",
            Self::Rate(Rate::Specificity) => "specificity",
            Self::Rate(Rate::Ppv) => "ppv",
            Self::Rate(Rate::Npv) => "npv",
        }
    }
}
