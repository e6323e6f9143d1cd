//! What `--blob-url` names, a bucket or a folder, as a store of objects. Large ones travel in parts, both ways.
//! No error from here holds a key or a signature.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::{AsyncRead, AsyncWriteExt, BufReader};
use url::Url;

use super::{Result, StoreError};

/// Each part is a request of its own, so a time limit on requests sets none on the size of an object.
pub(super) const PART_BYTES: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 2;

/// Enough to ride out a blip, in about three seconds. A worker goes on trying after that; a client is told to.
const RETRIES: usize = 8;
const RETRY_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum BlobUrl {
    Folder(PathBuf),
    Bucket { name: String, prefix: Key },
}

impl BlobUrl {
    /// The error does not quote `text`, in which someone may have put a password.
    pub fn parse(text: &str) -> Result<Self> {
        let is_plain = |url: &Url| !url.authority().contains(['@', ':']) && url.query().or(url.fragment()).is_none();
        let parsed = Url::parse(text).ok().filter(is_plain).and_then(|url| match url.scheme() {
            "file" if text.contains("://") => url.to_file_path().ok().map(Self::Folder),
            "s3" => Some(Self::Bucket { name: url.host_str()?.into(), prefix: Key::from_url_path(url.path()).ok()? }),
            _ => None,
        });
        parsed.ok_or_else(|| {
            StoreError::refusal(
                "--blob-url must be s3://bucket/prefix or file:///folder; \
                 keys and an endpoint go in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL",
            )
        })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Objects(pub Arc<dyn ObjectStore>);

impl Objects {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        Ok(Self(Arc::new(LocalFileSystem::new_with_prefix(folder).map_err(failure)?)))
    }

    /// The `AWS_*` variables say the rest.
    pub fn in_bucket(name: &str, prefix: Key) -> Result<Self> {
        // It fails only if there is a provider already.
        #[expect(deprecated, reason = "it lacks post-quantum key exchange, but is the provider that sqlx builds in")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let retry = RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIME, ..RetryConfig::default() };
        let builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
        let keys = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
        let endpoint = keys.iter().find_map(|key| builder.get_config_value(key));
        let is_http = match endpoint.as_deref().map(Url::parse) {
            None => false,
            Some(Ok(url)) if url.scheme().starts_with("http") && !url.authority().contains('@') => {
                url.scheme() == "http"
            }
            Some(_) => {
                return Err(StoreError::refusal("AWS_ENDPOINT_URL must be http(s)://host or http(s)://host:port"));
            }
        };
        // Objects go one at a time, and only a plain DELETE is tried again after a broken connection.
        let bucket = builder.with_allow_http(is_http).with_disable_bulk_delete(true).build().map_err(failure)?;
        Ok(Self(Arc::new(PrefixStore::new(bucket, prefix))))
    }

    /// The object appears whole or not at all.
    pub async fn put(&self, key: Key, content: impl AsyncRead + Unpin) -> Result<()> {
        let mut writer = BufWriter::with_capacity(self.0.clone(), key, PART_BYTES).with_max_concurrency(PARTS_AT_ONCE);
        if let Err(error) = tokio::io::copy_buf(&mut BufReader::with_capacity(1 << 20, content), &mut writer).await {
            let _ = writer.abort().await;
            return Err(failure(error));
        }
        writer.shutdown().await.map_err(failure)
    }

    /// None if there is no such object.
    pub async fn parts(&self, key: Key) -> Result<Option<BoxStream<'static, Result<Bytes>>>> {
        let size = match self.0.head(&key).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found.map_err(failure)?.size,
        };
        let store = self.0.clone();
        let parts = (0..size).step_by(PART_BYTES).map(move |start| {
            let (store, key) = (store.clone(), key.clone());
            async move { store.get_range(&key, start..size.min(start + PART_BYTES as u64)).await.map_err(failure) }
        });
        Ok(Some(stream::iter(parts).buffered(PARTS_AT_ONCE).boxed()))
    }

    pub async fn remove(&self, key: &Key) -> Result<()> {
        match self.0.delete(key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.map_err(failure),
        }
    }

    /// The last segment of each key under `prefix`.
    pub fn names(&self, prefix: &str) -> BoxStream<'static, Result<String>> {
        let objects = self.0.list(Some(&prefix.into())).map_err(failure);
        objects.map_ok(|object| object.location.filename().unwrap_or_default().to_owned()).boxed()
    }
}

fn failure(error: impl Error + 'static) -> StoreError {
    let text = error.to_string();
    let cause = std::iter::successors(error.source(), |&error| error.source()).last().map(ToString::to_string);
    StoreError::Storage(without_body(&match cause {
        Some(cause) if !text.contains(&cause) => format!("{text}: {cause}"),
        _ => text,
    }))
}

/// Keeps only the code of an error's XML body, which can quote the request with its key and its session token.
fn without_body(text: &str) -> String {
    let (before, body) = text.split_once('<').unwrap_or((text, ""));
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
    match code.unwrap_or_default() {
        code @ "NoSuchBucket" => format!("the bucket of --blob-url does not exist ({code})"),
        code @ ("InvalidAccessKeyId" | "SignatureDoesNotMatch") => {
            format!("the keys are refused ({code}); see AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        }
        code => format!("{before}{code}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_bucket_or_a_folder_and_nothing_else() {
        let bucket = |prefix: &str| BlobUrl::Bucket { name: "b".into(), prefix: prefix.into() };
        assert_eq!(BlobUrl::parse("s3://b").unwrap(), bucket(""));
        assert_eq!(BlobUrl::parse("s3://b/x/y/").unwrap(), bucket("x/y"));
        assert_eq!(BlobUrl::parse("file:///a%20b").unwrap(), BlobUrl::Folder("/a b".into()));
        for text in
            ["/a", "file:a", "file://a/b", "s3://", "s3://k:hunter2@b", "s3://b:9000", "s3://b?hunter2", "gs://b"]
        {
            assert!(!BlobUrl::parse(text).unwrap_err().to_string().contains("hunter2"));
        }
    }

    #[test]
    fn an_error_keeps_only_the_code_of_the_answer() {
        let answer = "403: <?xml?><Error><Code>AccessDenied</Code><CanonicalRequest>token</Canon";
        assert_eq!(failure(std::io::Error::other(answer)).to_string().split("403: ").last(), Some("AccessDenied"));
    }
}
