//! What a model is made of, in brief enough a form to compare a thousand of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Summary;
use crate::learners::Family;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Makeup {
    pub members: usize,
    /// The sum of the weights of each family's members.
    pub families: BTreeMap<Family, f32>,
    /// The most important columns, of those whose importance is clearly above zero.
    pub leading_columns: Vec<String>,
}

impl Makeup {
    pub const MOST_LEADING: usize = 10;

    pub fn of(summary: &Summary) -> Self {
        let mut families = BTreeMap::new();
        for member in &summary.members {
            *families.entry(member.family).or_default() += member.weight;
        }
        let clear = summary.importance.columns.iter().filter(|column| column.increase.low > 0.0);
        let leading_columns = clear.take(Self::MOST_LEADING).map(|column| column.column.clone()).collect();
        Self { members: summary.members.len(), families, leading_columns }
    }
}
