//! With MENAGERIE_TEST_DATABASE_URL set, each test's server keeps its records in a schema of its own there.
//! Tests of SQLite's own files cannot pass that way.

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

/// The environment of a process that has `data` as its data folder. One that holds a database goes on using it.
pub fn variables(data: &Path) -> Vec<(&'static str, String)> {
    let url = std::env::var("MENAGERIE_TEST_DATABASE_URL").ok();
    let Some(url) = url.filter(|_| !data.join("menagerie.db").exists()) else { return Vec::new() };
    let schema = format!("test_{:x}", xxh3_64(data.as_os_str().as_encoded_bytes()));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA IF NOT EXISTS {schema}")));
        create.execute(&mut PgConnection::connect(&url).await.unwrap()).await.unwrap();
    });
    let database = Url::parse_with_params(&url, [("options", format!("--search_path={schema}"))]).unwrap();
    // Files stay where the tests look for them.
    std::fs::create_dir_all(data).unwrap();
    vec![("MENAGERIE_DATABASE_URL", database.into()), ("MENAGERIE_BLOB_URL", Url::from_file_path(data).unwrap().into())]
}
