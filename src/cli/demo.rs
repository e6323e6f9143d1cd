//! `serve --demo`: a short experiment on data that is built in, and a request to try on its model.

use std::net::SocketAddr;

use serde_json::json;

use super::{Result, summary};
use crate::data::ReadOptions;
use crate::http::Service;

const TABLE: &[u8] = include_bytes!("../../examples/breast-cancer.csv");
const ROW: &str = include_str!("../../examples/biopsy.json");
const TIME_LIMIT_S: u32 = 3;

pub async fn show(service: Service, address: SocketAddr, has_token: bool) {
    if let Err(error) = run(&service, address, has_token).await {
        eprintln!("error: the demo stopped: {error}");
    }
}

async fn run(service: &Service, address: SocketAddr, has_token: bool) -> Result {
    let store = &service.store;
    let mut file = store.stage()?;
    file.append(TABLE).await?;
    let dataset = service.add_dataset("Wisconsin breast cancer (demo)", file, ReadOptions::default()).await?;
    println!("\nDemo: telling benign from malignant in {} breast biopsies.", dataset.profile.rows);
    println!("Data: Dr William H. Wolberg, University of Wisconsin Hospitals, by way of the UCI repository.");
    println!("Evolving for up to {TIME_LIMIT_S} s...\n");

    let settings = json!({"dataset_id": dataset.id, "target": "Class", "name": "demo", "time_limit_s": TIME_LIMIT_S});
    let id = service.submit(serde_json::from_value(settings)?).await?.id;
    let mut follower = store.follow(id, 0);
    while follower.next().await?.is_some() {}
    let experiment = store.experiment(id).await?;
    let Some(model_id) = experiment.model_id else {
        return Err(experiment.error.unwrap_or_else(|| format!("its experiment is {}", experiment.status)).into());
    };

    let text = summary::describe(&service.model(model_id).await?.summary());
    let authorization = if has_token { " -H \"Authorization: Bearer $MENAGERIE_TOKEN\"" } else { "" };
    let row: serde_json::Value = serde_json::from_str(ROW)?;
    println!("{text}\nTry the model:\n");
    println!("  curl http://{address}/v1/models/{model_id}/predict{authorization} -d '{row}'\n");
    println!("The API is described at http://{address}/docs. Ctrl-C stops the server.");
    Ok(())
}
