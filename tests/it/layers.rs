//! The crate's layers: a module names only those before it, the engine is synchronous, and SQL stays in the store.

use std::path::{Path, PathBuf};

use crate::server::ROOT;

const ENGINE: [&str; 8] = ["compute", "data", "metrics", "features", "learners", "model", "evolve", "report"];
const SERVICE: [&str; 4] = ["store", "worker", "http", "cli"];

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then_some(path)),
    }
}

/// Text that the code of `module` must not hold.
fn forbidden(module: &str) -> Vec<String> {
    let later = ENGINE.iter().chain(&SERVICE).skip_while(|layer| **layer != module).skip(1);
    let mut texts: Vec<_> = later.map(|layer| format!("crate::{layer}")).collect();
    let others: &[&str] = match module {
        "store" => &["axum::"],
        "worker" => &["axum::", "sqlx::"],
        "http" => &["crate::worker", "sqlx::"],
        "cli" => &["sqlx::"],
        _ => &["axum::", "sqlx::", "tokio::", "tokio_util::"],
    };
    // A group would hide its members from this test.
    texts.extend(others.iter().chain(&["crate::{"]).map(|text| text.to_string()));
    texts
}

#[test]
fn every_module_has_a_place() {
    let declared = include_str!("../../src/lib.rs").lines().filter_map(|line| line.strip_prefix("pub mod "));
    let declared: Vec<_> = declared.map(|rest| rest.trim_end_matches(';')).collect();
    assert_eq!(declared, [&ENGINE[..], &SERVICE].concat());
}

#[test]
fn a_module_uses_only_what_comes_before_it() {
    for module in ENGINE.into_iter().chain(SERVICE) {
        let (paths, forbidden) = (sources(Path::new(ROOT).join("src").join(module)), forbidden(module));
        assert!(!paths.is_empty(), "{module}");
        for path in paths {
            let source = std::fs::read_to_string(&path).unwrap();
            for line in source.lines().filter(|line| !line.trim_start().starts_with("//")) {
                assert!(!forbidden.iter().any(|text| line.contains(text)), "{}: {line}", path.display());
            }
        }
    }
}
