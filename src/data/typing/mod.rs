//! From cells as written to columns with a kind and values.

mod conventions;
mod distinct;
mod evidence;
mod kind;
mod levels;
mod survey;

pub use conventions::Conventions;
pub use distinct::count_distinct;
pub use evidence::Evidence;
pub use levels::{MOST_LEVELS, Spellings, merge_levels};
pub use survey::{LARGEST_NUMBER, Surveyed};

use super::cell::{Gaps, NO_LEVEL};
use super::grid::{Cells, Grid, map_columns};
use super::notes::{counted, quoted, quoted_list};
use super::schema::{DateStyle, Levels, NumberStyle, Reading};
use super::{Column, Kind, ReadOptions, Result, Values};

/// A column with what was learned in typing it.
pub struct Typed {
    pub column: Column,
    pub missing: usize,
    /// For the columns whose values do not tell.
    pub distinct: Option<usize>,
}

/// Gives each column the kind that `chosen` names or else the one that fits, and hands it to `finish`.
/// A column's cells are freed as soon as it is finished.
pub fn type_columns<T: Send>(
    grid: &mut Grid,
    options: &ReadOptions,
    chosen: impl Fn(&str) -> Option<Kind> + Sync,
    finish: impl Fn(Typed) -> T + Sync,
) -> Result<Vec<T>> {
    let gaps = Gaps::new(options.missing.as_deref());
    let columns = map_columns(grid.rows, std::mem::take(&mut grid.columns), |cells| Surveyed::new(cells, &gaps));
    let kinds = map_columns(grid.rows, columns.iter().collect(), |column| {
        chosen(&column.cells.name).or(column.cells.declared).unwrap_or_else(|| kind::by_content(column))
    });
    let conventions = Conventions::new(columns.iter().zip(kinds.iter().copied()), options, grid.delimiter);
    grid.notes.extend(gap_note(&columns));
    let headerless = grid.headerless;
    let typed =
        map_columns(grid.rows, columns.into_iter().zip(kinds).enumerate().collect(), |(position, (column, kind))| {
            let settled = chosen(&column.cells.name).or(column.cells.declared).is_some();
            let place =
                (!settled).then_some(kind::Place { first: position == 0, unnamed: headerless || column.cells.unnamed });
            let mut notes = Vec::new();
            type_column(column, kind, place, &conventions, &mut notes).map(|typed| (finish(typed), notes))
        });
    let (finished, notes): (Vec<T>, Vec<Vec<String>>) = typed.into_iter().collect::<Result<_>>()?;
    grid.notes.extend(notes.into_iter().flatten());
    Ok(finished)
}

/// With a `place`, the kind is a first guess that the column's name and values may refine.
fn type_column(
    column: Surveyed,
    kind: Kind,
    place: Option<kind::Place>,
    conventions: &Conventions,
    notes: &mut Vec<String>,
) -> Result<Typed> {
    let kind = place.map_or(kind, |place| kind::refine(&column, kind, place));
    let (name, rows) = (column.cells.name.clone(), column.cells.cells.len());
    let count_gaps = |values: &[f64]| values.iter().filter(|value| value.is_nan()).count();
    let (reading, values, missing, distinct) = match kind {
        Kind::Numeric => {
            let decimal = conventions.decimal(&column, None, notes)?;
            let percent = column.survey.percents * 2 > column.survey.numbers;
            if percent {
                notes.push(format!("In {}, percentages were read as fractions: 12% is 0.12.", quoted(&name)));
            }
            let strays = column.note_strays(Kind::Numeric, notes) > 0;
            let values = column.into_numbers(decimal);
            let fraction = !values.iter().any(|value| value.abs() > 1.0);
            let missing = count_gaps(&values);
            (
                Reading::Numeric(NumberStyle { decimal, percent, fraction, strays }),
                Values::Numbers(values),
                missing,
                None,
            )
        }
        Kind::Datetime => {
            let order = conventions.date_order(&column, None, notes)?;
            if column.survey.numbers > column.survey.dates {
                notes.push(format!("In {}, numbers were read as dates; column_kinds overrides that.", quoted(&name)));
            }
            let strays = column.note_strays(Kind::Datetime, notes) > 0;
            let values = column.into_moments(order);
            let missing = count_gaps(&values);
            (Reading::Datetime(DateStyle { order, strays }), Values::Moments(values), missing, None)
        }
        Kind::Categorical => {
            let (levels, codes, distinct) = merge_levels(&name, column.into_spellings(), notes);
            let missing = codes.iter().filter(|&&code| code == NO_LEVEL).count();
            (Reading::Categorical(Levels::new(levels)), Values::Levels(codes), missing, Some(distinct))
        }
        Kind::Text => {
            let (missing, spellings) = (column.survey.gaps, column.into_spellings());
            let distinct = spellings.counts.iter().filter(|&&count| count > 0).count();
            (Reading::Text, spellings.into_texts(), missing, Some(distinct))
        }
        Kind::Identifier => {
            if place.is_some() {
                notes.push(format!(
                    "{} looks like an identifier, so models leave it out; column_kinds overrides that.",
                    quoted(&name)
                ));
            }
            (Reading::Identifier, Values::Unread, column.survey.gaps, Some(column.distinct().min(rows)))
        }
    };
    Ok(Typed { column: Column::new(name, reading, values), missing, distinct })
}

/// Counts the cells that were gaps by their spelling rather than blank.
pub fn gap_note(columns: &[Surveyed]) -> Option<String> {
    let count: usize = columns.iter().map(|column| column.survey.spelled_gaps).sum();
    if count == 0 {
        return None;
    }
    let mut spellings: Vec<String> = columns.iter().flat_map(Surveyed::gap_spellings).collect();
    spellings.sort_unstable();
    spellings.dedup();
    Some(format!(
        "Read {} spelled {} as gaps; set missing to change that.",
        counted(count, "cell"),
        quoted_list(&spellings)
    ))
}

/// The classes of a target column, and each row's class.
pub fn classes_of(cells: Cells, options: &ReadOptions, notes: &mut Vec<String>) -> (Vec<String>, Vec<u32>, usize) {
    let (name, gaps) = (cells.name.clone(), Gaps::new(options.missing.as_deref()));
    merge_levels(&name, Surveyed::new(cells, &gaps).into_spellings(), notes)
}
