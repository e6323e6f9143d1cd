//! The committed description of the API is the one that the handlers generate, and its page needs no network.

use std::path::Path;

use serde_json::Value;

use crate::server::{Expect, ROOT, Server};

#[test]
fn the_committed_description_has_not_drifted() {
    let served = Server::start().get("/openapi.json").answer(200);
    let path = Path::new(ROOT).join("openapi/openapi.json");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(&path, format!("{served:#}\n")).unwrap();
    }
    let committed: Value = std::fs::read_to_string(path).unwrap().parse().unwrap();
    assert!(committed == served, "the API has changed; run `UPDATE_OPENAPI=1 cargo test --test it openapi`");
}

#[test]
fn every_reference_in_the_description_leads_somewhere() {
    let description = serde_json::to_value(menagerie::http::description()).unwrap();
    let text = description.to_string();
    let references: Vec<_> = text.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(references.len() > 20);
    for reference in references {
        assert!(description.pointer(reference).is_some(), "{reference}");
    }
}

#[test]
fn the_docs_page_loads_only_from_the_server() {
    let server = Server::start();
    let page = server.get("/docs").expect(200).text().unwrap();
    let links = ["src=\"", "href=\""].into_iter().flat_map(|attribute| page.split(attribute).skip(1));
    let links: Vec<_> = links.filter_map(|rest| rest.split('"').next()).collect();
    assert!(links.iter().any(|link| link.ends_with("swagger-ui-bundle.js")));
    for link in links {
        server.get(&format!("/docs/{link}")).expect(200);
    }
    assert!(server.get("/docs/swagger-initializer.js").expect(200).text().unwrap().contains("/openapi.json"));
}
