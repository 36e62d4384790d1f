//! Fetches files by build ID from a debuginfod server that the user named.

use super::FileCache;
use pocketprof_profile::Module;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

const CONNECT_SECONDS: u64 = 10;
/// A server may have to unpack a package before it answers.
const ANSWER_SECONDS: u64 = 90;
const DOWNLOAD_SECONDS: u64 = 1800;
const NOT_FOUND: u16 = 404;

#[derive(Clone, Copy)]
pub enum Artifact {
    Executable,
    DebugInfo,
}

pub struct Server {
    pub url: String,
    /// Why it could not be reached. It is not tried again for every library.
    outage: OnceLock<String>,
}

impl Server {
    pub fn new(url: &str) -> Server {
        Server { url: url.trim_end_matches('/').to_owned(), outage: OnceLock::new() }
    }

    /// The file's path in the cache, or `None` if the server does not know the build.
    pub fn fetch(
        &self,
        module: &Module,
        artifact: Artifact,
        cache: &FileCache,
    ) -> Result<Option<PathBuf>, String> {
        if let Some(outage) = self.outage.get() {
            return Err(outage.clone());
        }
        let kind = match artifact {
            Artifact::Executable => "executable",
            Artifact::DebugInfo => "debuginfo",
        };
        let url = format!("{}/buildid/{}/{kind}", self.url, module.identity);
        let store = |body: &mut dyn std::io::Read| cache.store_as(module, artifact, body);
        let answer = if url.starts_with("https:") {
            over_https(&url, store)
        } else {
            over_http(&url, store)
        };
        match answer {
            Ok(Ok(stored)) => stored.map(Some).map_err(|error| format!("sent a file, but {error}")),
            Ok(Err(NOT_FOUND)) => Ok(None),
            Ok(Err(status)) => Err(format!("answered with HTTP status {status}")),
            Err(error) => {
                Err(self.outage.get_or_init(|| format!("cannot be reached: {error}")).clone())
            }
        }
    }
}

/// What `read` made of the body, or the status that came instead; or why nothing came.
type Answer<T> = Result<Result<T, u16>, String>;

fn over_http<T>(url: &str, read: impl FnOnce(&mut dyn std::io::Read) -> T) -> Answer<T> {
    let request = (ureq::get(url).config())
        .timeout_connect(Some(Duration::from_secs(CONNECT_SECONDS)))
        .timeout_recv_response(Some(Duration::from_secs(ANSWER_SECONDS)))
        .timeout_recv_body(Some(Duration::from_secs(DOWNLOAD_SECONDS)));
    // A proxy from the environment could not reach a server on this machine.
    let is_local =
        ["http://127.0.0.1:", "http://localhost:"].iter().any(|local| url.starts_with(local));
    let request = if is_local { request.proxy(None) } else { request };
    match request.build().call() {
        Ok(response) => Ok(Ok(read(&mut response.into_body().into_reader()))),
        Err(ureq::Error::StatusCode(status)) => Ok(Err(status)),
        Err(error) => Err(error.to_string()),
    }
}

/// The user's curl brings their certificates, and keeps C and a TLS stack out of this program.
fn over_https<T>(url: &str, read: impl FnOnce(&mut dyn std::io::Read) -> T) -> Answer<T> {
    const HTTP_ERROR: i32 = 22;
    const WRITE_ERROR: i32 = 23;
    let mut curl = Command::new("curl")
        .args([
            "--fail",
            "--silent",
            "--show-error",
            "--location",
            "--globoff",
            "--proto",
            "=https",
        ])
        .args(["--connect-timeout", &CONNECT_SECONDS.to_string()])
        .args(["--speed-time", &ANSWER_SECONDS.to_string(), "--speed-limit", "1", "--url", url])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| format!("https needs curl, which did not start: {error}"))?;
    let body = curl.stdout.take().map(|mut body| read(&mut body));
    let ended = curl.wait_with_output().map_err(|error| error.to_string())?;
    let message = String::from_utf8_lossy(&ended.stderr);
    let status = message.split_whitespace().find_map(|word| word.parse().ok());
    match (ended.status.code(), body, status) {
        (Some(0 | WRITE_ERROR), Some(body), _) => Ok(Ok(body)),
        (Some(HTTP_ERROR), _, Some(status)) => Ok(Err(status)),
        _ => Err(message.lines().next().unwrap_or("curl failed").to_owned()),
    }
}
