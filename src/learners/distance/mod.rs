//! Learners that compare a row with stored points: support vector machines and nearest neighbours.

mod knn;
mod nearest;
mod references;
mod svm;

pub use knn::Knn;
pub use svm::Svm;
