//! A dataset's page: how it was read, and the form that trains on it.

use axum::extract::{Query, State};
use maud::{Markup, html};

use super::columns::{self, Window};
use super::layout::{Frame, Tab};
use super::{parts, start};
use crate::http::extract::PathId;
use crate::http::{Problem, Service};
use crate::report::sections;
use crate::report::words::{counted, size};

const MOST_TEST_SETS: usize = 100;

pub async fn page(
    State(service): State<Service>,
    PathId(id): PathId,
    Query(window): Query<Window>,
) -> Result<Markup, Problem> {
    let dataset = service.store.dataset(id).await?;
    let mut others = service.store.dataset_names(MOST_TEST_SETS).await?;
    others.retain(|(other, _)| *other != id);
    let profile = &dataset.profile;
    let lead = html! {
        (counted(profile.rows, "row")) " · " (counted(profile.columns.len(), "column")) " · " (size(dataset.bytes))
        " · " (parts::when(dataset.created_at))
    };
    let delete = parts::delete_button("datasets", id, "Delete this dataset and its file? Models trained on it stay.");
    let content = html! {
        (parts::heading("Dataset", &dataset.name, lead, delete))
        (sections::notes(&profile.notes))
        (start::form(&dataset, &others, &service.limits))
        (columns::cards(profile, &window))
    };
    Ok(Frame::new(&dataset.name, Tab::Datasets).around(&service, content))
}
