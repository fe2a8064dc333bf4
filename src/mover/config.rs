//! The config, checked in full before any file is touched.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::settings::{Key, Settings};
use crate::error::{Error, Result};
use crate::protocol::read_text;
use crate::store::gcs::{Bucket, Credential, Endpoint};

/// The extractor writes it last, and a loader waits for it in the bucket.
pub const MARKER: &str = "DATA.DONE";

const KEYS: [Key; 12] = [
    Key { name: "gcsBucket", is_path: false },
    Key { name: "dataDirectory", is_path: true },
    Key { name: "logFile", is_path: true },
    Key { name: "gcsCredentials", is_path: true },
    Key { name: "maxThreads", is_path: false },
    Key { name: "gzipFiles", is_path: false },
    Key { name: "removeFiles", is_path: false },
    Key { name: "gcsPrefix", is_path: true },
    Key { name: "fileExtension", is_path: false },
    Key { name: "gcsEndpoint", is_path: false },
    Key { name: "hmacAccessId", is_path: false },
    Key { name: "hmacSecret", is_path: false },
];
const CREDENTIAL_KINDS: [&str; 5] = [
    "service_account",
    "authorized_user",
    "external_account",
    "external_account_authorized_user",
    "impersonated_service_account",
];
const MAX_THREADS: usize = 1000;
const DEFAULT_THREADS: usize = 10;
/// A plain file is read as it is sent. Under gzip each request holds a part in memory, so their number stays as it is.
const MOST_DEFAULT_THREADS: usize = 64;
/// With a file's name of 255 bytes, a key still fits GCS's 1,024.
const MAX_PREFIX_BYTES: usize = 760;

pub struct Config {
    pub bucket: Bucket,
    pub credential: Credential,
    pub folder: PathBuf,
    pub log_file: PathBuf,
    /// The requests in flight start at the first number, and rise to the second while the link keeps up.
    pub first_threads: usize,
    pub max_threads: usize,
    pub gzip: bool,
    pub remove: bool,
    /// Empty, or ends with `/`.
    pub prefix: String,
    /// Starts with `.`.
    pub extension: Option<String>,
    /// The config, the log, the credentials and the program. They are never moved, even if they lie in the folder.
    pub own_files: Vec<PathBuf>,
}

impl Config {
    pub fn read(file: &Path) -> Result<Self> {
        let text = read_text(file, "config")?;
        let settings = Settings::parse(&text, &KEYS)?;
        let name = settings.required("gcsBucket", |name| Bucket::new(name, None, None).map(|_| name))?;
        let endpoint = settings
            .optional("gcsEndpoint", |endpoint| Endpoint::parse(endpoint).map_err(|problem| format!("It {problem}")))?;
        let log_file = settings.required("logFile", path)?;
        let mut own_files = vec![file.to_owned(), log_file.clone()];
        own_files.extend(settings.optional("gcsCredentials", path)?);
        own_files.extend(std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from));
        own_files.extend(std::env::current_exe());
        let (given_threads, gzip) =
            (settings.optional("maxThreads", threads)?, settings.given("gzipFiles", flag)?.unwrap_or(false));
        Ok(Self {
            bucket: Bucket::new(name, endpoint, None)?,
            credential: credential(&settings)?,
            folder: settings.required("dataDirectory", folder)?,
            log_file,
            first_threads: given_threads.unwrap_or(DEFAULT_THREADS),
            max_threads: given_threads.unwrap_or(if gzip { DEFAULT_THREADS } else { MOST_DEFAULT_THREADS }),
            gzip,
            remove: settings.given("removeFiles", flag)?.unwrap_or(true),
            prefix: settings.optional("gcsPrefix", prefix)?.unwrap_or_default(),
            extension: settings.optional("fileExtension", extension)?,
            own_files,
        })
    }

    pub fn compresses(&self, name: &OsStr) -> bool {
        self.gzip && name != MARKER
    }

    /// The name of a file's object, without the prefix. It is `None` if no object can have such a name.
    pub fn object_name(&self, name: &OsStr) -> Option<String> {
        let text = name.to_str().filter(|text| !text.contains(['\r', '\n']))?;
        Some(match self.compresses(name) {
            true => format!("{}.dgz", text.rsplit_once('.').map_or(text, |(stem, _)| stem)),
            false => text.into(),
        })
    }
}

fn credential(settings: &Settings) -> Result<Credential> {
    let from_file = settings.optional("gcsCredentials", |file| {
        let Ok(file) = path(file);
        // The value is not quoted, since it may be a key that was pasted in place of its path.
        let text = read_text(&file, "credentials").map_err(|error| match file.to_string_lossy().starts_with('{') {
            true => Error::config("Give the path of the credentials file, not its content"),
            false => error,
        })?;
        Credential::from_json(&text, "The file", &CREDENTIAL_KINDS)
    })?;
    let secret = settings.optional("hmacSecret", Ok::<_, Infallible>)?;
    let hmac = settings.optional("hmacAccessId", |access_id| match (secret, &from_file) {
        (_, Some(_)) => Err(Error::config("`gcsCredentials` is set too. Keep one of the two")),
        (None, _) => Err(Error::config("It needs `hmacSecret`. Add that")),
        (Some(secret), _) => Credential::hmac(access_id, secret),
    })?;
    if hmac.is_none() {
        settings.optional("hmacSecret", |_| Err::<(), _>("It needs `hmacAccessId`. Add that"))?;
    }
    Ok(hmac.or(from_file).unwrap_or(Credential::ApplicationDefault))
}

fn path(text: &str) -> Result<PathBuf, Infallible> {
    let at_home = text.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    Ok(at_home.unwrap_or_else(|| text.into()))
}

fn folder(text: &str) -> Result<PathBuf, String> {
    let Ok(path) = path(text);
    let found = path.read_dir().and_then(|_| path.canonicalize());
    found.map_err(|error| format!("Cannot read the folder {text}: {error}. Correct the path, or create the folder"))
}

fn threads(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (1..=MAX_THREADS).contains(count));
    count.ok_or_else(|| format!("It must be a whole number from 1 to {MAX_THREADS}"))
}

fn flag(text: &str) -> Result<bool, &'static str> {
    match &*text.trim().to_ascii_lowercase() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("It must be `true` or `false`"),
    }
}

fn prefix(text: &str) -> Result<String, String> {
    let segments = text.split('/').filter(|segment| !matches!(*segment, "" | "."));
    if text.contains("://") || text.len() > MAX_PREFIX_BYTES || segments.clone().any(|segment| segment == "..") {
        return Err(format!(
            "It must be a folder such as `staging/today`: no `gs://`, no `..`, at most {MAX_PREFIX_BYTES} bytes"
        ));
    }
    Ok(segments.flat_map(|segment| [segment, "/"]).collect())
}

fn extension(text: &str) -> Result<String, &'static str> {
    match text.trim_start_matches('*').trim_start_matches('.') {
        bare if bare.is_empty() || bare.contains([',', ';', '|', ' ', '/', '*']) => {
            Err("It must be one extension, such as `dkt`")
        }
        bare => Ok(format!(".{bare}")),
    }
}
