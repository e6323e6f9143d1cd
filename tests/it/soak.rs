//! Concurrent clients run experiments while the server is killed at random moments. Every one must succeed once,
//! with the model and history of an undisturbed run. `MENAGERIE_SOAK=200,100` sets the experiments and the kills.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use menagerie::compute::Seed;
use rand::RngExt;
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::process;
use crate::server::{BIOPSIES, Server, text, with};

const CLIENTS: usize = 6;
const RETRY: Duration = Duration::from_millis(20);

#[derive(Debug, PartialEq)]
struct Run {
    model: Vec<u8>,
    /// As the stream told it, without the timings.
    history: Vec<Value>,
}

/// What the clients and the killer share.
struct Crowd {
    client: Client,
    url: RwLock<String>,
    dataset: String,
    count: usize,
    started: AtomicUsize,
    runs: Mutex<Vec<(usize, Run)>>,
    /// Attempts that began with some of the history committed.
    resumed: AtomicUsize,
}

impl Crowd {
    fn new(server: &Server, count: usize) -> Self {
        Self {
            client: process::client().timeout(Duration::from_secs(300)).build().unwrap(),
            url: server.process.url.clone().into(),
            dataset: server.upload(BIOPSIES),
            count,
            started: 0.into(),
            runs: Mutex::default(),
            resumed: 0.into(),
        }
    }

    fn settings(&self, number: usize) -> Value {
        let presets = [
            json!({"preset": "auto", "generations": 8, "population_size": 6}),
            json!({"preset": "classic", "generations": 12, "population_size": 6, "mutpb": 0.6}),
            json!({"preset": "svm", "generations": 6, "population_size": 4}),
        ];
        let shared = json!({
            "dataset_id": self.dataset, "target": "Class", "seed": number,
            "time_limit_s": null, "patience": null, "folds": 3, "max_fit_ms": 1,
        });
        with(shared, presets[number % presets.len()].clone())
    }

    fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url.read().unwrap())
    }

    /// The body of the first whole answer, which must be a success.
    fn insist(&self, request: impl Fn() -> RequestBuilder) -> Vec<u8> {
        loop {
            if let Ok((status, body)) = request().send().and_then(|answer| Ok((answer.status(), answer.bytes()?))) {
                assert!(status.is_success(), "{status}: {body:?}");
                return body.into();
            }
            sleep(RETRY);
        }
    }

    /// Every event to the end, over as many connections as it takes. Their ids must have no gap or repeat.
    fn follow(&self, experiment: &str) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        loop {
            let request = self.client.get(self.at(&format!("/v1/experiments/{experiment}/events")));
            match request.header("last-event-id", events.len()).send() {
                Ok(answer) if answer.status() == 204 => return events,
                Ok(answer) => {
                    let mut id = 0;
                    for line in BufReader::new(answer.error_for_status().unwrap()).lines().map_while(Result::ok) {
                        id = line.strip_prefix("id: ").map_or(id, |id| id.parse().unwrap());
                        if let Some(Ok(data)) = line.strip_prefix("data: ").map(str::parse) {
                            events.push(data);
                            assert_eq!(id, events.len());
                        }
                    }
                }
                Err(_) => sleep(RETRY),
            }
        }
    }

    fn run(&self, number: usize) -> Run {
        let submit =
            || self.client.post(self.at("/v1/experiments")).header("idempotency-key", format!("soak-{number}"));
        let submitted: Value = serde_json::from_slice(&self.insist(|| submit().json(&self.settings(number)))).unwrap();
        let mut events = self.follow(&text(&submitted["id"]));
        let last = events.pop().unwrap();
        assert_eq!(last["status"], "succeeded", "{last}");
        let later = events.iter().skip_while(|event| event["generation"].is_null());
        self.resumed.fetch_add(later.filter(|event| event["status"] == "running").count(), Relaxed);
        events.retain_mut(|event| event["elapsed_s"].take().is_number());
        assert!(events.iter().enumerate().all(|(place, event)| event["generation"] == place));
        let file = format!("/v1/models/{}/file", text(&last["model_id"]));
        Run { model: self.insist(|| self.client.get(self.at(&file))), history: events }
    }

    /// Runs all of the experiments, and beside them `meanwhile`, which can wait until a number of them have ended.
    fn run_all(&self, meanwhile: impl FnOnce(&dyn Fn(usize))) -> Vec<(usize, Run)> {
        let client = || {
            for number in
                std::iter::repeat_with(|| self.started.fetch_add(1, Relaxed)).take_while(|&next| next < self.count)
            {
                let run = self.run(number);
                self.runs.lock().unwrap().push((number, run));
            }
        };
        scope(|scope| {
            let clients = [(); CLIENTS].map(|()| scope.spawn(client));
            meanwhile(&|ended| {
                while self.runs.lock().unwrap().len() < ended && !clients.iter().all(|client| client.is_finished()) {
                    sleep(RETRY);
                }
            });
        });
        let mut runs = std::mem::take(&mut *self.runs.lock().unwrap());
        runs.sort_by_key(|(number, _)| *number);
        runs
    }
}

/// None where the system has no `/proc`.
fn resident_mb(server: &Server) -> Option<f64> {
    let pages = std::fs::read_to_string(format!("/proc/{}/statm", server.process.child.id())).ok()?;
    Some(pages.split(' ').nth(1)?.parse::<f64>().ok()? * rustix::param::page_size() as f64 / f64::from(1 << 20))
}

#[test]
fn experiments_come_through_kills_unchanged() {
    let size = std::env::var("MENAGERIE_SOAK").ok();
    let (count, kills) = size.as_deref().unwrap_or("9,5").split_once(',').expect("EXPERIMENTS,KILLS");
    let (count, kills): (usize, usize) = (count.parse().unwrap(), kills.parse().unwrap());

    // A killed process shows no leak, so memory is watched in the one that runs them all undisturbed.
    let (calm, mut memory, started) = (Server::start(), Vec::new(), Instant::now());
    let undisturbed = Crowd::new(&calm, count).run_all(|wait_for| {
        for tenth in 1..=10 {
            wait_for(count * tenth / 10);
            memory.extend(resident_mb(&calm));
        }
    });
    let each = started.elapsed() / count as u32;

    let (mut server, mut random) = (Server::start(), Seed(1).generator());
    let crowd = Crowd::new(&server, count);
    let disturbed = crowd.run_all(|wait_for| {
        for kill in 0..kills {
            wait_for(kill * count.saturating_sub(CLIENTS / 2) / kills);
            sleep(each.mul_f64(random.random_range(0.0..2.0)));
            server.restart(Signal::KILL, &[]);
            crowd.url.write().unwrap().clone_from(&server.process.url);
        }
    });

    assert_eq!(disturbed.len(), count);
    for (disturbed, undisturbed) in disturbed.iter().zip(&undisturbed) {
        assert!(disturbed == undisturbed, "experiment {} differs", disturbed.0);
    }
    assert_eq!(["/v1/experiments", "/v1/models"].map(|list| server.list(list, 100).len()), [count; 2]);
    let resumed = crowd.resumed.into_inner();
    println!("{count} experiments, {kills} kills, {resumed} resumptions; resident MB by tenths: {memory:.0?}");
    assert!(resumed > 0);
    if let (Some(_), Some((early, late))) = (size, memory.split_at_checked(5)) {
        let most = |figures: &[f64]| figures.iter().copied().fold(0.0, f64::max);
        assert!(most(late) <= 1.2 * most(early), "memory grows");
    }
}
