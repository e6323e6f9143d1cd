//! A real server with a data folder of its own, and short ways to talk to it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder, Response};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::postgres;
use crate::process::{self, Process};

pub const BINARY: &str = env!("CARGO_BIN_EXE_menagerie");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const BIOPSIES: &str = include_str!("../../examples/breast-cancer.csv");
pub const BIOPSY: &str = include_str!("../../examples/biopsy.json");
pub const UNKNOWN_ID: &str = "01900000-0000-7000-8000-000000000000";

pub struct Server {
    pub process: Process,
    folder: TempDir,
    client: Client,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub id: u64,
    pub kind: String,
    pub data: Value,
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(arguments: &[&str]) -> Self {
        Self::within(TempDir::new().unwrap(), arguments)
    }

    /// A server that takes over an existing data folder.
    pub fn on(data: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::rename(data, folder.path().join("data")).unwrap();
        Self::within(folder, &[])
    }

    fn within(folder: TempDir, arguments: &[&str]) -> Self {
        let client = process::client().build().unwrap();
        Self { process: spawn(folder.path(), arguments), folder, client }
    }

    /// Stops the server with `signal`, starts another on the same data, and returns how the first exited.
    pub fn restart(&mut self, signal: Signal, arguments: &[&str]) -> ExitStatus {
        kill_process(Pid::from_child(&self.process.child), signal).unwrap();
        let status = self.process.child.wait().unwrap();
        self.process = spawn(self.folder.path(), arguments);
        status
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn files_in(&self, folder: &str) -> usize {
        std::fs::read_dir(self.data().join(folder)).unwrap().count()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Runs a command of the binary on this server's data, and returns what it prints or its error.
    pub fn command(&self, arguments: &[&str]) -> Result<String, String> {
        let store = postgres::variables(&self.data());
        let output =
            Command::new(BINARY).args(arguments).envs(store).arg("--data-dir").arg(self.data()).output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(out.trim_end().to_owned()) } else { Err(error) }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.process.url))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    pub fn delete(&self, path: &str) -> RequestBuilder {
        self.request(Method::DELETE, path)
    }

    /// Every item of a list, read in pages of `limit`.
    pub fn list(&self, path: &str, limit: usize) -> Vec<Value> {
        let (mut items, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("{path}?limit={limit}{after}")).answer(200);
            let found = page["items"].as_array().unwrap();
            assert!(found.len() <= limit);
            items.extend_from_slice(found);
            let Some(next) = page["next"].as_str() else { return items };
            after = format!("&after={next}");
        }
    }

    pub fn upload(&self, table: &str) -> String {
        text(&self.post("/v1/datasets").body(table.to_owned()).answer(201)["id"])
    }

    /// Returns the experiment's path.
    pub fn submit(&self, settings: &Value) -> String {
        format!("/v1/experiments/{}", text(&self.post("/v1/experiments").json(settings).answer(202)["id"]))
    }

    pub fn events(&self, experiment: &str, after: Option<u64>) -> impl Iterator<Item = Event> + use<> {
        let mut request = self.get(&format!("{experiment}/events"));
        if let Some(after) = after {
            request = request.header("last-event-id", after);
        }
        let response = request.expect(200);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut lines = BufReader::new(response).lines().map_while(Result::ok);
        std::iter::from_fn(move || {
            let mut field = |name| lines.find_map(|line| line.strip_prefix(name).map(str::to_owned));
            let (id, kind, data) = (field("id: ")?, field("event: ")?, field("data: ")?);
            Some(Event { id: id.parse().unwrap(), kind, data: data.parse().unwrap() })
        })
    }

    pub fn first_generation(&self, experiment: &str) -> Event {
        self.events(experiment, None).find(|event| event.kind == "generation").unwrap()
    }

    /// Waits for the experiment to end, and returns it.
    pub fn ended(&self, experiment: &str) -> Value {
        self.events(experiment, None).for_each(drop);
        self.get(experiment).answer(200)
    }

    /// Waits for the experiment to succeed, and returns its model's path.
    pub fn model_of(&self, experiment: &str) -> String {
        let experiment = self.ended(experiment);
        assert_eq!(experiment["status"], "succeeded", "{experiment}");
        format!("/v1/models/{}", text(&experiment["model_id"]))
    }

    /// The path of a model of the biopsies.
    pub fn train(&self) -> String {
        self.model_of(&self.submit(&quick(&self.upload(BIOPSIES))))
    }

    pub fn predict(&self, model: &str, body: &str) -> RequestBuilder {
        self.post(&format!("{model}/predict")).body(body.to_owned())
    }
}

fn spawn(folder: &Path, arguments: &[&str]) -> Process {
    let log = File::options().create(true).append(true).open(folder.join("log")).unwrap();
    let mut variables = postgres::variables(&folder.join("data"));
    // The allocator would reserve a gigabyte at once, and a test's cap on memory counts what is reserved.
    variables.push(("MIMALLOC_ARENA_RESERVE", "32MiB".to_owned()));
    Process::start(Path::new(BINARY), &folder.join("data"), |command| {
        command.args(arguments).envs(variables).stderr(log)
    })
    .unwrap()
}

pub trait Expect: Sized {
    fn expect(self, status: u16) -> Response;

    #[track_caller]
    fn answer(self, status: u16) -> Value {
        self.expect(status).json().unwrap()
    }

    /// The answer must be a problem whose detail mentions `cause`.
    #[track_caller]
    fn problem(self, status: u16, cause: &str) {
        let response = self.expect(status);
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        let problem: Value = response.json().unwrap();
        assert_eq!(problem["status"], status);
        assert!(problem["title"].is_string() && text(&problem["detail"]).contains(cause), "{problem} lacks {cause}");
    }
}

impl Expect for RequestBuilder {
    #[track_caller]
    fn expect(self, status: u16) -> Response {
        let response = self.send().unwrap();
        assert_eq!(response.status(), status, "{}", response.text().unwrap());
        response
    }
}

/// Waits for something that the server does in its own time.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came to hold");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// `base` with the fields of `changes`.
pub fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

/// Settings for a repeatable search of generations 0 to 3.
pub fn quick(dataset: &str) -> Value {
    json!({
        "dataset_id": dataset, "target": "Class", "preset": "classic", "learners": ["naive_bayes"],
        "population_size": 4, "folds": 3, "generations": 3, "patience": null, "seed": 1,
    })
}

/// Settings for a search that outlasts any test.
pub fn endless(dataset: &str) -> Value {
    with(quick(dataset), json!({"generations": null, "time_limit_s": 600, "mutpb": 1.0}))
}
