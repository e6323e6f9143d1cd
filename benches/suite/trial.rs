//! One dataset's way through the server, timed from outside.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use menagerie::metrics::{Metric, Probabilities, Truth};
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use crate::folder::{Dataset, Suite};
use crate::process::{self, Process};
use crate::{Result, Settings};

/// Linux reports CPU time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

/// Has the fields of a line of `peers.jsonl`, so that one run can be a peer of the next.
#[derive(Serialize)]
pub struct Measurement {
    peer: &'static str,
    pub dataset: String,
    #[serde(flatten)]
    pub scores: Scores,
    /// From submission to the saved model.
    pub fit_s: f64,
    pub time_limit_s: Option<f64>,
    /// The server's CPU time in that while; known only on Linux.
    pub cpu_s: Option<f64>,
    /// Over HTTP, with the model's first loading.
    rows_per_s: f64,
    generation: Value,
    stop_reason: Value,
    failed_fits: Value,
    /// What the model says of itself, to set beside the test scores.
    evaluation: Value,
    members: Value,
}

#[derive(Serialize)]
pub struct Scores {
    /// 1 − AUC for two classes, and log loss for more.
    pub error: f64,
    auc: f64,
    log_loss: f64,
    pub mcc: f64,
    accuracy: f64,
}

#[derive(Deserialize)]
struct Answer {
    classes: Vec<String>,
    predictions: Vec<Prediction>,
}

#[derive(Deserialize)]
struct Prediction {
    label: String,
    probabilities: HashMap<String, f32>,
}

pub struct Server {
    process: Process,
    client: Client,
    _data: TempDir,
}

impl Server {
    pub fn start(binary: &Path) -> Result<Self> {
        let data = TempDir::new()?;
        let filter = std::env::var("RUST_LOG").unwrap_or("warn".to_owned());
        let process = Process::start(binary, data.path(), |command| command.env("RUST_LOG", filter))?;
        Ok(Self { process, client: process::client().timeout(None).build()?, _data: data })
    }

    pub fn measure(
        &self,
        suite: &Suite,
        dataset: &Dataset,
        mut settings: Settings,
        models: Option<&Path>,
    ) -> Result<Measurement> {
        let mut uploaded: Value = send(self.post("datasets").body(suite.training_file(dataset)?))?.json()?;
        settings.insert("dataset_id".into(), uploaded["id"].take());
        settings.insert("target".into(), dataset.target.as_str().into());

        let (cpu_before, submitted) = (self.cpu_s(), Instant::now());
        let queued: Value = send(self.post("experiments").json(&settings))?.json()?;
        let path = format!("experiments/{}", queued["id"].as_str().unwrap_or_default());
        // The stream closes when the experiment ends.
        self.get(&format!("{path}/events"))?.copy_to(&mut std::io::sink())?;
        let fit_s = submitted.elapsed().as_secs_f64();
        let cpu_s = self.cpu_s().zip(cpu_before).map(|(after, before)| after - before);

        let mut experiment: Value = self.get(&path)?.json()?;
        let model_id = experiment["model_id"].as_str().ok_or_else(|| experiment["error"].to_string())?;
        let path = format!("models/{model_id}");
        let mut model: Value = self.get(&path)?.json()?;
        if let Some(folder) = models {
            std::fs::write(
                folder.join(format!("{}.model", dataset.name)),
                self.get(&format!("{path}/file"))?.bytes()?,
            )?;
        }
        let (rows, labels) = suite.test_rows(dataset)?;
        let asked = Instant::now();
        let answer = send(self.post(&format!("{path}/predict")).body(rows))?.bytes()?;
        Ok(Measurement {
            rows_per_s: labels.len() as f64 / asked.elapsed().as_secs_f64(),
            peer: "menagerie",
            dataset: dataset.name.clone(),
            scores: score(&serde_json::from_slice(&answer)?, &labels)?,
            fit_s,
            time_limit_s: experiment["params"]["time_limit_s"].as_f64(),
            cpu_s,
            generation: experiment["progress"]["generation"].take(),
            stop_reason: experiment["stop_reason"].take(),
            failed_fits: experiment["failed_fits"].take(),
            evaluation: model["evaluation"].take(),
            members: model["members"].take(),
        })
    }

    fn get(&self, path: &str) -> Result<Response> {
        send(self.client.get(format!("{}/v1/{path}", self.process.url)))
    }

    fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(format!("{}/v1/{path}", self.process.url))
    }

    /// User and system time are the 12th and 13th fields after the process's name.
    fn cpu_s(&self) -> Option<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process.child.id())).ok()?;
        let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        fields.map(|ticks| ticks.parse::<f64>().ok().map(|ticks| ticks / TICKS_PER_SECOND)).sum()
    }
}

fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send()?;
    if response.status().is_success() { Ok(response) } else { Err(response.text()?.into()) }
}

fn score(Answer { classes, predictions }: &Answer, labels: &[String]) -> Result<Scores> {
    if predictions.len() != labels.len() {
        return Err(format!("{} predictions came back for {} rows", predictions.len(), labels.len()).into());
    }
    let index = |label| classes.iter().position(|class| class == label).ok_or(format!("{label} is not a class"));
    let labels = labels.iter().map(|label| Ok(index(label)? as u32)).collect::<Result<_>>()?;
    let truth = Truth::new(labels, vec![1.0; predictions.len()], classes.len(), 1);
    let matrix = |share: fn(&Prediction, &String) -> f32| {
        let values = classes.iter().flat_map(|class| predictions.iter().map(move |row| share(row, class)));
        Probabilities::from_classes(values.collect(), classes.len())
    };
    let probabilities = matrix(|row, class| row.probabilities[class]);
    // MCC and accuracy judge the labels that the server chose, with its threshold.
    let chosen = matrix(|row, class| f32::from(row.label == *class));
    let log_loss = Metric::LogLoss.score(&truth, &probabilities);
    let auc = Metric::Auc.score(&truth, &probabilities);
    Ok(Scores {
        error: if classes.len() == 2 { 1.0 - auc } else { log_loss },
        auc,
        log_loss,
        mcc: Metric::Mcc.score(&truth, &chosen),
        accuracy: Metric::Accuracy.score(&truth, &chosen),
    })
}
