//! The Open Inference Protocol and MLflow's, byte for byte. `tests/clients` tries them with the real clients.

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::aliases::point;
use crate::server::{Expect, Server, quick, with};

const ROWS: &str = "dose,site\n1.234,b\n,a\n7,\n";

/// A server whose alias `m` is a model of `dose` and `site`, and the native route's predictions for `ROWS`.
fn serving() -> (Server, Vec<Value>) {
    let server = Server::start();
    let row = |row: usize| {
        format!("{}.25,{},{}\n", row % 9, ["a", "b"][row % 2], ["no", "yes"][usize::from(row % 9 + 3 * (row % 2) > 5)])
    };
    let table = format!("dose,site,y\n{}", (0..200).map(row).collect::<String>());
    let settings = with(quick(&server.upload(&table)), json!({"target": "y"}));
    point(&server, "m", &server.model_of(&server.submit(&settings))).expect(200);
    let native = server.predict("/v1/models/m", ROWS).answer(200)["predictions"].as_array().unwrap().clone();
    assert_ne!(native[0], native[2]);
    (server, native)
}

fn infer(server: &Server, json: &Value, binary: &[u8]) -> RequestBuilder {
    let json = json.to_string();
    let request = server.post("/v2/models/m/infer").header("inference-header-content-length", json.len());
    request.body([json.as_bytes(), binary].concat())
}

fn site() -> Value {
    json!({"name": "site", "datatype": "BYTES", "shape": [3, 1], "data": [["b"], ["a"], [null]]})
}

fn dose() -> Value {
    json!({"name": "dose", "datatype": "FP64", "shape": [3], "data": [1.234, null, 7]})
}

fn binary(tensor: Value, size: u64) -> Value {
    with(tensor, json!({"data": null, "parameters": {"binary_data_size": size}}))
}

#[test]
fn tensors_get_the_native_routes_probabilities() {
    let (server, native) = serving();
    let shares: Vec<Value> =
        native.iter().flat_map(|row| ["no", "yes"].map(|class| row["probabilities"][class].clone())).collect();
    let answer = infer(&server, &json!({"id": "r1", "inputs": [site(), dose()]}), b"").answer(200);
    assert_eq!((&answer["id"], &answer["outputs"][1]["shape"]), (&json!("r1"), &json!([3, 2])));
    assert_eq!(answer["outputs"][0]["data"], native.iter().map(|row| row["label"].clone()).collect::<Value>());
    assert_eq!(answer["outputs"][1]["data"], json!(shares));

    let inputs = [binary(with(dose(), json!({"datatype": "FP32"})), 12), binary(site(), 14)];
    let bytes =
        [&[1.234, f32::NAN, 7.0].map(f32::to_le_bytes).concat()[..], b"\x01\0\0\0b\x01\0\0\0a\0\0\0\0"].concat();
    let outputs = json!([{"name": "label"}, {"name": "probabilities", "parameters": {"binary_data": true}}]);
    let response = infer(&server, &json!({"inputs": inputs, "outputs": outputs}), &bytes).expect(200);
    let length: usize = response.headers()["inference-header-content-length"].to_str().unwrap().parse().unwrap();
    let body = response.bytes().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&body[..length]).unwrap()["outputs"][0], answer["outputs"][0]);
    let expected: Vec<u8> = shares.iter().flat_map(|share| (share.as_f64().unwrap() as f32).to_le_bytes()).collect();
    assert_eq!(body[length..], expected[..]);
}

#[test]
fn a_bad_tensor_is_refused_by_name_whatever_size_it_claims() {
    let (server, _) = serving();
    let changed = |changes: Value| with(dose(), changes);
    let text = changed(json!({"datatype": "BYTES"}));
    let cases: [(Value, &[u8], u16, &str); 16] = [
        (changed(json!({"shape": [1u64 << 62]})), b"", 422, "its shape says"),
        (changed(json!({"shape": [-3]})), b"", 422, "one input for each column"),
        (changed(json!({"shape": [1, 3]})), b"", 422, "one input for each column"),
        (changed(json!({"shape": [2], "data": [1, 2]})), b"", 422, "`site` has 3 rows"),
        (changed(json!({"data": [1, "2", 3]})), b"", 422, "number 2"),
        (changed(json!({"data": [[1, 2], [3]]})), b"", 422, "number 1"),
        (changed(json!({"datatype": "INT8", "data": [1, 2, 300]})), b"", 422, "number 3"),
        (changed(json!({"datatype": "FP8"})), b"", 422, "inputs[0].datatype"),
        (changed(json!({"data": null})), b"", 422, "one of `data`"),
        (changed(json!({"name": "Site"})), b"", 422, "lacks: `dose`"),
        (changed(json!({"parameters": {"content_type": "base64"}})), b"", 422, "base64"),
        (binary(dose(), u64::MAX), &[0; 24], 422, "end of the body"),
        (binary(dose(), 23), &[0; 23], 422, "number 3"),
        (binary(dose(), 24), &[0; 25], 400, "1 byte"),
        (binary(text.clone(), 5), b"\xff\xff\xff\xff1", 422, "runs past"),
        (binary(text, 5), b"\x01\0\0\0\xff", 422, "UTF-8"),
    ];
    for (tensor, bytes, status, cause) in cases {
        let problem = infer(&server, &json!({"inputs": [tensor, site()]}), bytes).answer(status);
        assert!(problem["error"].as_str().unwrap().contains(cause), "{problem} lacks {cause}");
    }
    infer(&server, &json!({"inputs": [dose(), site()], "outputs": [{"name": "odds"}]}), b"").problem(422, "`label`");
    let request = || server.post("/v2/models/m/infer").body("{");
    request().header("inference-header-content-length", 2).problem(400, "Inference-Header-Content-Length");
    request().header("content-encoding", "gzip").problem(415, "compressed");
    request().problem(400, "JSON");
}

#[test]
fn each_of_mlflows_shapes_gets_the_native_routes_probabilities() {
    let (server, native) = serving();
    let invoke = |body: &'static str| server.post("/v1/models/m/invocations").body(body);
    let flat = |row: &Value| {
        let shares = &row["probabilities"];
        json!({"label": row["label"], "probability_no": shares["no"], "probability_yes": shares["yes"]})
    };
    for request in [
        invoke(
            r#"{"dataframe_split": {"index": [0, 1, 2], "columns": ["site", "dose"], "data": [["b", 1.234], ["a", NaN], [NaN, 7]]}}"#,
        ),
        invoke(
            r#"{"dataframe_records": [{"site": "b", "dose": 1.234}, {"site": "a", "dose": NaN}, {"dose": 7}], "params": {}}"#,
        ),
        invoke(ROWS).header("content-type", "text/csv"),
    ] {
        assert_eq!(request.answer(200)["predictions"], native.iter().map(flat).collect::<Value>());
    }
    invoke(ROWS).problem(400, "text/csv");
    for (body, cause) in [
        ("{}", "one of"),
        (r#"{"inputs": [[1, 2]]}"#, "dataframe_split"),
        (r#"{"dataframe_records": "dose,site"}"#, "array"),
        (r#"{"dataframe_records": [{"dose": 1, "site": "a"}], "params": {"threshold": 0.2}}"#, "threshold"),
        (r#"{"dataframe_split": {"columns": ["site", "dose"], "data": [["a", 1], ["a"]]}}"#, "row 2"),
        (r#"{"dataframe_split": {"columns": ["site", "dose"], "data": []}}"#, "no rows"),
        (r#"{"dataframe_split": {"columns": ["site"], "data": [["a"]]}}"#, "`dose`"),
    ] {
        invoke(body).problem(422, cause);
    }
}

#[test]
fn requests_of_every_protocol_that_arrive_together_get_the_answers_that_they_get_alone() {
    let (server, _) = serving();
    let ask = |client: usize| {
        let request = match client % 3 {
            0 => server.predict("/v1/models/m", &format!("dose,site\n{client},a\n")),
            1 => {
                let dose = with(dose(), json!({"data": [client, null, 7]}));
                infer(&server, &json!({"inputs": [site(), dose]}), b"")
            }
            _ => {
                let frame = json!({"columns": ["dose", "site"], "data": [[client, "b"], [1, "a"]]});
                server.post("/v1/models/m/invocations").json(&json!({"dataframe_split": frame}))
            }
        };
        request.answer(200)
    };
    let alone: Vec<Value> = (0..9).map(ask).collect();
    std::thread::scope(|scope| {
        for (client, alone) in alone.iter().enumerate() {
            scope.spawn(move || (0..40).for_each(|_| assert_eq!(&ask(client), alone)));
        }
    });
}
