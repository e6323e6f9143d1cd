//! `menagerie backup` on a server that is in use, and what a server makes of the copy.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::access::count_private;
use crate::server::{BIOPSIES, BIOPSY, Expect, Server, eventually, quick, text};

fn back_up(server: &Server, destination: &Path) -> Result<String, String> {
    server.command(&["backup", destination.to_str().unwrap()])
}

#[test]
fn a_restored_server_predicts_as_before_keeps_its_tokens_and_runs_its_queue() {
    let (mut server, folder) = (Server::start(), TempDir::new().unwrap());
    let model = server.train();
    let predicted = server.predict(&model, BIOPSY).answer(200);
    let held_out = server.get(&format!("{model}/predictions")).expect(200).text().unwrap();
    server.restart(Signal::TERM, &["--workers", "0"]);
    let queued = server.submit(&quick(&server.upload(BIOPSIES)));
    let token = server.command(&["token", "create", "me"]).unwrap();

    let copy = folder.path().join("copy");
    back_up(&server, &copy).unwrap();
    assert!(back_up(&server, &copy).unwrap_err().contains("exists"));
    assert!(count_private(&copy) >= 7);
    drop(server);

    let restored = Server::on(&copy);
    restored.get(&model).expect(401);
    assert_eq!(restored.predict(&model, BIOPSY).bearer_auth(&token).answer(200), predicted);
    assert_eq!(restored.get(&format!("{model}/predictions")).bearer_auth(&token).expect(200).text().unwrap(), held_out);
    eventually(|| restored.get(&queued).bearer_auth(&token).answer(200)["status"] == "succeeded");
}

#[test]
fn a_copy_has_the_files_of_exactly_its_records_while_deletions_go_on() {
    let (server, folder, done) = (Server::start(), TempDir::new().unwrap(), AtomicBool::new(false));
    let copies = ["a", "b", "c", "d"].map(|name| folder.path().join(name));
    let churn = |mut dataset: String| {
        while !done.load(Ordering::Relaxed) {
            let old = std::mem::replace(&mut dataset, server.upload(BIOPSIES));
            server.delete(&format!("/v1/datasets/{old}")).expect(204);
        }
    };
    let results = std::thread::scope(|scope| {
        for first in [(); 3].map(|()| server.upload(BIOPSIES)) {
            scope.spawn(move || churn(first));
        }
        let results = copies.each_ref().map(|copy| back_up(&server, copy));
        done.store(true, Ordering::Relaxed);
        results
    });
    for (copy, result) in copies.iter().zip(results) {
        result.unwrap();
        let files = copy.join("datasets").read_dir().unwrap().map(|file| file.unwrap().path());
        let whole = files.inspect(|file| assert_eq!(std::fs::read_to_string(file).unwrap(), BIOPSIES));
        let names: BTreeSet<_> = whole.map(|file| file.file_name().unwrap().display().to_string()).collect();
        let records = Server::on(copy).list("/v1/datasets", 100);
        assert!(records.len() >= 3);
        assert_eq!(names, records.iter().map(|record| text(&record["id"])).collect());
    }
    eventually(|| server.files_in("datasets") == 3);
}

#[test]
fn a_file_deleted_during_a_backup_goes_when_the_backup_ends() {
    let server = Server::start();
    let dataset = format!("/v1/datasets/{}", server.upload(BIOPSIES));
    let backup = File::open(server.data().join("staging")).unwrap();
    backup.lock().unwrap();
    server.delete(&dataset).expect(204);
    server.get(&dataset).expect(404);
    assert_eq!(server.files_in("datasets"), 1);
    drop(backup);
    eventually(|| server.files_in("datasets") == 0);
}

#[test]
fn an_interrupted_backup_leaves_nothing() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    let earlier_backup = File::open(server.data().join("staging")).unwrap();
    earlier_backup.lock().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_menagerie"));
    let mut backup =
        command.arg("backup").arg(folder.path().join("copy")).arg("--data-dir").arg(server.data()).spawn().unwrap();
    let entries = || folder.path().read_dir().unwrap().count();
    eventually(|| entries() == 1);
    kill_process(Pid::from_child(&backup), Signal::INT).unwrap();
    assert_eq!((backup.wait().unwrap().code(), entries()), (Some(130), 0));
}

#[test]
fn files_that_are_kept_elsewhere_are_copied_into_the_backup() {
    let folder = TempDir::new().unwrap();
    let (url, copy) = (format!("--blob-url=file://{}/shared", folder.path().display()), folder.path().join("copy"));
    let server = Server::with(&[&url]);
    let model = server.train();
    assert!(!server.data().join("models").exists());
    assert!(back_up(&server, &copy).unwrap_err().contains("--blob-url"));
    server.command(&["backup", copy.to_str().unwrap(), &url]).unwrap();
    assert_eq!(Server::on(&copy).predict(&model, BIOPSY).answer(200), server.predict(&model, BIOPSY).answer(200));
}

#[test]
fn a_lost_file_is_reported_and_the_rest_is_saved() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    let [lost, kept] = [(); 2].map(|()| server.upload(BIOPSIES));
    std::fs::remove_file(server.data().join("datasets").join(&lost)).unwrap();
    assert!(back_up(&server, &folder.path().join("copy")).unwrap_err().contains(&lost));
    assert!(folder.path().join("copy/datasets").join(kept).exists());
}
