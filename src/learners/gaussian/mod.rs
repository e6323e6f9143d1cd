//! Learners that model each class as a Gaussian and apply Bayes' rule. Real data is not Gaussian,
//! so their raw probabilities are far too sure; both are calibrated on leave-one-out likelihoods.

mod naive_bayes;
mod qda;
mod tempering;

pub use naive_bayes::NaiveBayes;
pub use qda::Qda;
