//! The server on a machine that is short of something: memory, cores, or a sound disk with room on it.

use serde_json::json;

use crate::server::{BIOPSIES, BIOPSY, Expect, Server, endless, quick, text, with};

#[test]
fn an_experiment_that_cannot_fit_is_refused_with_the_figures() {
    let server = Server::with(&["--memory-mb", "64", "--threads", "2"]);
    let rows = (0..20_000).map(|row| format!("{},c{}\n", row % 977, row % 100));
    let dataset = server.upload(&format!("x,y\n{}", rows.collect::<String>()));
    let classic = json!({"dataset_id": dataset, "target": "y", "preset": "classic"});
    server.post("/v1/experiments").json(&classic).problem(422, "training has 48 MB");
    let sweep = json!({"base": classic, "grid": {"cxpb": [0.1, 0.2]}});
    server.post("/v1/sweeps").json(&sweep).problem(422, "MB for the predictions of 192 learners");
    assert!(server.list("/v1/experiments", 10).is_empty());
    server.train();
}

#[test]
fn bodies_get_less_memory_on_a_small_machine() {
    let server = Server::with(&["--memory-mb", "1"]);
    server.post("/v1/models").body(vec![0; 300_000]).problem(413, "262144 bytes");
}

#[test]
fn experiments_that_fit_only_one_at_a_time_all_succeed() {
    let server = Server::with(&["--memory-mb", "32", "--threads", "2"]);
    let dataset = server.upload(BIOPSIES);
    let first = server.submit(&endless(&dataset));
    let seen = server.first_generation(&first);
    let second = server.submit(&quick(&dataset));
    server.events(&first, Some(seen.id)).find(|event| event.data["elapsed_s"].as_f64() > Some(0.6)).unwrap();
    assert!(server.list(&format!("{second}/generations"), 10).is_empty());
    server.post(&format!("{first}/finish")).expect(202);
    server.model_of(&first);
    server.model_of(&second);
}

#[test]
fn a_short_experiment_does_not_wait_behind_a_sweep_or_a_long_one() {
    let server = Server::start();
    let dataset = server.upload(BIOPSIES);
    let request = json!({"base": endless(&dataset), "grid": {"cxpb": [0.1, 0.2, 0.3, 0.4, 0.5]}});
    let sweep = format!("/v1/sweeps/{}", text(&server.post("/v1/sweeps").json(&request).answer(202)["id"]));
    server.first_generation(&server.submit(&endless(&dataset)));
    server.train();
    let counts = &server.get(&sweep).answer(200)["counts"];
    assert_eq!((&counts["running"], &counts["queued"]), (&json!(1), &json!(4)));
}

#[test]
fn a_damaged_or_lost_dataset_fails_its_experiment_and_no_other() {
    let server = Server::start();
    let [damaged, lost] = [(); 2].map(|()| server.upload(BIOPSIES));
    let file = |id: &str| server.data().join("datasets").join(id);
    std::fs::write(file(&damaged), BIOPSIES.replacen("benign", "malignant", 1)).unwrap();
    std::fs::remove_file(file(&lost)).unwrap();
    for dataset in [damaged, lost] {
        let experiment = server.ended(&server.submit(&quick(&dataset)));
        assert!(text(&experiment["error"]).contains(&format!("`{dataset}` is missing or damaged")), "{experiment}");
        server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
    }
    server.train();
}

/// A limit on the size of files stands in for a full disk, and can be set and lifted while the server runs.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_new_work_and_only_delays_what_was_accepted() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let server = Server::with(&["--lease-s", "1"]);
    let (model, dataset) = (server.train(), server.upload(BIOPSIES));
    let path = server.submit(&with(endless(&dataset), json!({"time_limit_s": 1})));
    let limit = |current| {
        let limit = Rlimit { current, ..getrlimit(Resource::Fsize) };
        prlimit(Some(Pid::from_child(&server.process.child)), Resource::Fsize, limit).unwrap();
    };
    server.first_generation(&path);
    limit(Some(0));
    server.post("/v1/datasets").body(BIOPSIES).problem(507, "full");
    server.post("/v1/experiments").json(&quick(&dataset)).problem(507, "full");
    server.predict(&model, BIOPSY).expect(200);
    // Past the end of the search, and of its lease.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    limit(None);

    server.model_of(&path);
    assert_eq!(server.get(&path).answer(200)["attempt"], 1);
    let history = server.list(&format!("{path}/generations"), 1000);
    assert!(history.iter().enumerate().all(|(number, item)| item["generation"] == number));
    assert_eq!([server.files_in("datasets"), server.files_in("models"), server.files_in("staging")], [2, 2, 0]);
}
