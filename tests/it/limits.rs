//! Each limit, tried past its bound on a server whose memory and processor time are capped.

use std::io::{Cursor, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::blocking::{Body, RequestBuilder};
use serde_json::{Value, json};

use crate::monitoring::metric;
use crate::server::{BIOPSIES, BIOPSY, Expect, Server, eventually, quick, with};

const MEGABYTE: usize = 1 << 20;
const MEMORY_CAP: usize = 400 * MEGABYTE;

/// A server that passes a cap dies, which fails its test.
fn capped(arguments: &[&str]) -> Server {
    let server = Server::with(&[arguments, &["--threads", "1"]].concat());
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Pid, Resource, Rlimit, prlimit};
        for (resource, most) in [(Resource::Data, MEMORY_CAP as u64), (Resource::Cpu, 60)] {
            let limit = Rlimit { current: Some(most), maximum: Some(most) };
            prlimit(Some(Pid::from_child(&server.process.child)), resource, limit).unwrap();
        }
    }
    server
}

/// A connection on which `text` has been sent.
fn begin(server: &Server, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.process.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn post_head(path: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n")
}

fn status(stream: &mut TcpStream) -> u16 {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

/// Sends a body that would never end, until the server hangs up, and returns its status.
fn flood(server: &Server, path: &str, content_type: &str) -> u16 {
    let head = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {content_type}\r\n");
    let mut stream = begin(server, &format!("{head}Transfer-Encoding: chunked\r\n\r\n"));
    let (mut sender, chunk) = (stream.try_clone().unwrap(), format!("10000\r\n{}\r\n", "1".repeat(0x10000)));
    std::thread::scope(|scope| {
        scope.spawn(move || while sender.write_all(chunk.as_bytes()).is_ok() {});
        let status = status(&mut stream);
        let _ = stream.shutdown(std::net::Shutdown::Both);
        status
    })
}

#[track_caller]
fn assert_told_to_retry(request: RequestBuilder, status: u16, flag: &str) {
    let response = request.expect(status);
    assert!(response.headers()["retry-after"].to_str().unwrap().parse::<u32>().is_ok());
    assert!(response.text().unwrap().contains(flag));
}

fn used(server: &Server, kind: &str) -> f64 {
    metric(server, &format!("menagerie_capacity_used{{kind=\"{kind}\"}}"))
}

/// The biopsies, `times` over.
fn many_biopsies(times: usize) -> String {
    let (header, rows) = BIOPSIES.split_once('\n').unwrap();
    format!("{header}\n{}", rows.repeat(times))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_body_past_its_limit_is_refused_whether_announced_or_endless() {
    let server = capped(&["--max-bytes", "20000000", "--body-memory-mb", "8", "--body-disk-mb", "8"]);
    let predict = format!("{}/predict", server.train());
    for path in ["/v1/datasets", "/v1/experiments", "/v1/sweeps", "/v1/tokens", "/v1/models", &predict] {
        assert_eq!(status(&mut begin(&server, &post_head(path, 1 << 40))), 413, "{path}");
        assert_eq!(flood(&server, path, "text/csv"), 413, "{path}");
    }
    assert_eq!(server.files_in("staging"), 0);
    assert_eq!(metric(&server, "menagerie_body_memory_bytes"), 0.0);
    // The rows fit, and their answer would not.
    server.post(&predict).body(many_biopsies(160)).problem(413, "--body-disk-mb");
    assert_eq!(status(&mut begin(&server, &format!("GET / HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(MEGABYTE)))), 431);
}

#[test]
fn a_form_cannot_fill_memory_with_what_is_not_its_file() {
    let server = capped(&[]);
    assert_eq!(flood(&server, "/v1/datasets", "multipart/form-data; boundary=b"), 413);
    let form =
        format!("--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n{}\r\n--b--\r\n", many_biopsies(300));
    let upload = server.post("/v1/datasets").header("content-type", "multipart/form-data; boundary=b");
    assert_eq!(upload.body(Body::new(Cursor::new(form))).answer(201)["rows"], 699 * 300);
}

#[test]
fn a_table_past_each_limit_is_refused() {
    let limits = "--max-bytes 1000000 --max-rows 1000 --max-columns 50 --max-cells 10000 --max-cell-bytes 100";
    let server = capped(&limits.split(' ').chain(["--max-json-depth", "3", "--max-classes", "2"]).collect::<Vec<_>>());
    let table = |rows, columns| {
        let header: Vec<_> = (0..columns).map(|column| format!("c{column}")).collect();
        format!("{}\n{}", header.join(","), format!("{}\n", vec!["1"; columns].join(",")).repeat(rows)).into_bytes()
    };
    for (body, cause) in [
        (gzip(&format!("a,b\n1,2\n{}", "\n".repeat(20 * MEGABYTE))), "max-bytes"),
        (table(1001, 2), "max-rows"),
        (table(2, 51), "max-columns"),
        (table(500, 21), "max-cells"),
        (format!("a,b\n1,2\n3,{}\n", "x".repeat(101)).into(), "max-cell-bytes"),
        (format!("[{}1{}]", r#"{"a":"#.repeat(50_000), "}".repeat(50_000)).into(), ""),
    ] {
        let answer = server.post("/v1/datasets").body(body).send().unwrap();
        assert!(answer.status().is_client_error() && answer.text().unwrap().contains(cause), "{cause}");
    }
    let three_classes = server.upload(&format!("x,Class\n{}", "1,a\n2,b\n3,c\n".repeat(20)));
    server.post("/v1/experiments").json(&quick(&three_classes)).problem(422, "max-classes");
}

#[test]
fn bodies_share_one_budget_that_small_requests_do_not_need() {
    let server = capped(&["--body-memory-mb", "2"]);
    let model = server.train();
    let stalled = begin(&server, &(post_head("/v1/models", 2 * MEGABYTE) + &"1".repeat(2 * MEGABYTE - 1)));
    eventually(|| metric(&server, "menagerie_body_memory_bytes") > 2e6);
    assert_told_to_retry(server.predict(&model, &many_biopsies(10)), 503, "--body-memory-mb");
    server.predict(&model, BIOPSY).expect(200);
    drop(stalled);
    eventually(|| metric(&server, "menagerie_body_memory_bytes") == 0.0);
    server.predict(&model, &many_biopsies(10)).expect(200);
}

#[test]
fn the_queue_and_a_sweep_have_a_size() {
    let server = capped(&["--workers", "0", "--max-queue", "3"]);
    let settings = quick(&server.upload(BIOPSIES));
    let sweep = |base: &Value, seeds: u32| {
        server.post("/v1/sweeps").json(&json!({"base": base, "grid": {"seed": Vec::from_iter(0..seeds)}}))
    };
    sweep(&settings, 1001).problem(422, "1000");
    sweep(&with(settings.clone(), json!({"ignore_columns": vec!["Mitoses"; 150_000]})), 1000).problem(422, "MiB");
    let first = server.submit(&settings);
    assert_told_to_retry(sweep(&settings, 3), 429, "--max-queue");
    sweep(&settings, 2).expect(202);
    assert_told_to_retry(server.post("/v1/experiments").json(&settings), 429, "--max-queue");
    server.post(&format!("{first}/cancel")).expect(200);
    server.submit(&settings);
    assert_eq!(server.list("/v1/sweeps", 10).len(), 1);
}

#[test]
fn every_numeric_setting_is_bounded() {
    let server = capped(&["--workers", "0"]);
    let settings = quick(&server.upload(BIOPSIES));
    let description = server.get("/openapi.json").answer(200);
    let all = description["components"]["schemas"]["Params"]["properties"].as_object().unwrap();
    let is_numeric =
        |schema: &Value| ["integer", "number"].iter().any(|kind| schema["type"].to_string().contains(kind));
    let numeric: Vec<_> = all.iter().filter(|(name, schema)| is_numeric(schema) && *name != "seed").collect();
    assert!(numeric.len() >= 15);
    for number in [json!(-1), json!(u32::MAX), json!(u64::MAX), json!(1e300)] {
        let nested = [("ensemble_size", json!({"min": 1, "max": number})), ("threshold", number.clone())];
        for (name, value) in numeric.iter().map(|(name, _)| (name.as_str(), number.clone())).chain(nested) {
            server.post("/v1/experiments").json(&with(settings.clone(), json!({name: value}))).problem(422, name);
        }
    }
}

#[test]
fn streams_and_uploads_past_their_number_wait_for_one_to_end() {
    let server = capped(&["--workers", "0", "--max-streams", "2", "--max-uploads", "1", "--max-wait-s", "0"]);
    let events = format!("{}/events", server.submit(&quick(&server.upload(BIOPSIES))));
    let held = [
        begin(&server, &format!("GET {events} HTTP/1.1\r\nHost: localhost\r\n\r\n")),
        begin(&server, &format!("GET {events} HTTP/1.1\r\nHost: localhost\r\n\r\n")),
        begin(&server, &post_head("/v1/datasets", 100)),
    ];
    eventually(|| used(&server, "streams") == 2.0 && used(&server, "uploads") == 1.0);
    assert_told_to_retry(server.get(&events), 503, "--max-streams");
    assert_told_to_retry(server.post("/v1/datasets").body(many_biopsies(10)), 503, "--max-uploads");
    assert_told_to_retry(server.post("/v1/models"), 503, "--max-uploads");
    drop(held);
    eventually(|| used(&server, "streams") + used(&server, "uploads") == 0.0);
    server.get(&events).expect(200);
    server.upload(BIOPSIES);
}

#[test]
fn connections_past_their_number_are_told_to_retry() {
    let server = capped(&["--max-connections", "4"]);
    let held = [(); 4].map(|()| begin(&server, "GET"));
    assert_told_to_retry(server.get("/v1/models"), 503, "--max-connections");
    let crowd = Vec::from_iter((0..200).map(|_| begin(&server, "")));
    drop((held, crowd));
    eventually(|| server.get("/v1/models").send().is_ok_and(|answer| answer.status() == 200));
}

#[test]
fn predictions_and_batches_past_their_number_are_told_to_retry() {
    for (flag, times) in [("--max-predictions", 30), ("--max-batches", 200)] {
        let server = capped(&[flag, "1", "--max-wait-s", "0"]);
        let (model, rows, refused) = (server.train(), gzip(&many_biopsies(times)), AtomicBool::new(false));
        let ask = || {
            let answer = server.post(&format!("{model}/predict")).body(rows.clone()).send().unwrap();
            if answer.status() != 200 {
                assert!(answer.status() == 503 && answer.headers().contains_key("retry-after"));
                assert!(answer.text().unwrap().contains(flag));
                refused.store(true, Ordering::Relaxed);
            }
        };
        eventually(|| {
            std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(ask))));
            refused.load(Ordering::Relaxed)
        });
        server.predict(&model, BIOPSY).expect(200);
    }
}

#[test]
fn one_row_is_answered_while_every_place_for_predictions_is_taken() {
    let server = capped(&["--max-predictions", "1", "--max-wait-s", "0"]);
    let (model, rows) = (server.train(), many_biopsies(100));
    let is_taken = || used(&server, "predictions") == 1.0;
    eventually(|| {
        std::thread::scope(|scope| {
            let large = scope.spawn(|| server.predict(&model, &rows).expect(200));
            eventually(|| is_taken() || large.is_finished());
            server.predict(&model, BIOPSY).expect(200);
            is_taken()
        })
    });
}

#[test]
fn a_client_that_dawdles_over_its_request_is_cut_off() {
    let server = capped(&["--client-timeout-s", "1"]);
    let form =
        "POST /v1/datasets HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=b\r\nContent-Length: 99\r\n\r\n";
    let silent = ["", "GET /healthz HTTP/1.1\r\n\r\n", "GET /healthz HTTP/1.1\r\n"].map(|text| begin(&server, text));
    let stalled =
        [&post_head("/v1/datasets", 99), &post_head("/v1/experiments", 99), form].map(|text| begin(&server, text));
    let [mut head, mut body] = ["GET /", &post_head("/v1/datasets", MEGABYTE)].map(|text| begin(&server, text));
    // A byte at a time is never silence, and must run out all the same.
    eventually(|| [head.write(b"1"), body.write(b"1")].iter().all(Result::is_err));
    for mut stream in silent {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    assert_eq!(stalled.map(|mut stream| status(&mut stream)), [408; 3]);
    assert_eq!(server.files_in("staging"), 0);
}

#[test]
fn a_client_that_never_reads_is_cut_off_and_its_answer_freed() {
    let server = capped(&["--client-timeout-s", "2"]);
    let rows = many_biopsies(400);
    let mut stream = begin(&server, &(post_head(&format!("{}/predict", server.train()), rows.len()) + &rows));
    assert_eq!(status(&mut stream), 200);
    // The one that is left asks for the metrics.
    eventually(|| used(&server, "connections") == 1.0);
    assert_eq!(metric(&server, "menagerie_body_memory_bytes"), 0.0);
    let mut rest = Vec::new();
    let _ = stream.read_to_end(&mut rest);
    assert!(!rest.ends_with(b"]}"));
}
