//! The columns that shape the splits and the scores, and are not features: group, time and weight.

use std::collections::BTreeMap;

use super::checks::{Checked, require};
use super::{Params, SettingsError};
use crate::data::{ColumnProfile, Kind, Profile};

/// With fewer, a tenth of the groups is too few to choose on.
const GROUPS_FOR_ONE_FOLD: usize = 100;

impl Params {
    /// Each role that is filled: its setting and its column.
    pub fn roles(&self) -> impl Iterator<Item = (&'static str, &String)> {
        [
            ("group_column", &self.group_column),
            ("time_column", &self.time_column),
            ("weight_column", &self.weight_column),
        ]
        .into_iter()
        .filter_map(|(setting, column)| Some((setting, column.as_ref()?)))
    }

    /// The kinds to read the table with.
    pub fn kinds(&self) -> BTreeMap<String, Kind> {
        let fixed = [(&self.group_column, Kind::Text), (&self.weight_column, Kind::Numeric)];
        let fixed = fixed.into_iter().filter_map(|(column, kind)| Some((column.clone()?, kind)));
        self.column_kinds.clone().into_iter().chain(fixed).collect()
    }
}

pub fn adapt(params: &mut Params, profile: &Profile, may_set_folds: bool) {
    let column = |name: &Option<String>| profile.column(name.as_ref()?).ok();
    // A running number passes for an identifier.
    if let Some(time) = column(&params.time_column).filter(|time| time.kind == Kind::Identifier) {
        params.column_kinds.entry(time.name.clone()).or_insert(Kind::Numeric);
    }
    if let Some(group) = column(&params.group_column).filter(|_| may_set_folds) {
        let count = group_count(group);
        let folds = if params.folds == 1 && count < GROUPS_FOR_ONE_FOLD { 3 } else { params.folds };
        params.folds = folds.min(count.max(2));
    }
}

pub fn check(params: &Params, profile: &Profile) -> Checked {
    for (setting, name) in params.roles() {
        let column = profile.column(name).map_err(|error| SettingsError::new(setting, error))?;
        require(*name != params.target, setting, "it names the target")?;
        require(params.roles().filter(|role| role.1 == name).count() == 1, setting, "a column can have only one role")?;
        require(column.distinct > 0, setting, "this column is empty")?;
        let kind = params.column_kinds.get(name).copied().unwrap_or(column.kind);
        match setting {
            "group_column" => {
                let (count, folds) = (group_count(column), params.folds);
                let needed = if folds == 1 { GROUPS_FOR_ONE_FOLD } else { folds };
                require(
                    count >= needed,
                    setting,
                    format_args!("`folds: {folds}` needs {needed} groups, and it has {count}"),
                )?;
            }
            "time_column" => {
                require(matches!(kind, Kind::Numeric | Kind::Datetime), setting, "it must hold dates or numbers")?;
                require(column.distinct > 1, setting, "every row has the same time")?;
                require(params.repeats == 1, "repeats", "a split by `time_column` is the same each time")?;
            }
            _ => {
                require(matches!(kind, Kind::Numeric | Kind::Identifier), setting, "it must hold numbers")?;
                let number = |bound: &Option<serde_json::Value>| bound.as_ref()?.as_f64();
                require(number(&column.min).is_none_or(|least| least >= 0.0), setting, "a weight cannot be negative")?;
                require(number(&column.max).is_none_or(|most| most > 0.0), setting, "every weight is 0")?;
            }
        }
    }
    Ok(())
}

/// A row with a gap is a group of its own.
fn group_count(column: &ColumnProfile) -> usize {
    column.distinct + column.missing
}
