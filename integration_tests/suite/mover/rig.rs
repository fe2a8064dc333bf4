//! `gcs-mover` with a bucket, a config and a folder of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::gcs::{ACCESS_ID, BUCKET, FakeGcs, SECRET};
use crate::support::outcome::Outcome;
use crate::support::process::{Process, isolated};

pub const MARKER: &str = "DATA.DONE";
pub const MIB: usize = 1 << 20;

pub struct Mover {
    pub gcs: FakeGcs,
    settings: BTreeMap<&'static str, String>,
    home: TempDir,
}

pub fn mover() -> Mover {
    let (gcs, home) = (FakeGcs::start(), TempDir::new().unwrap());
    fs::create_dir(home.path().join("data")).unwrap();
    let settings = [
        ("gcsBucket", BUCKET),
        ("dataDirectory", "data"),
        ("logFile", "mover.log"),
        ("gcsEndpoint", &gcs.endpoint()),
        ("hmacAccessId", ACCESS_ID),
        ("hmacSecret", SECRET),
    ];
    Mover { settings: settings.map(|(key, value)| (key, value.into())).into(), gcs, home }
}

impl Mover {
    pub fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.settings.insert(key, value.to_string());
        self
    }

    pub fn without(mut self, key: &str) -> Self {
        self.settings.remove(key);
        self
    }

    /// Leaves only `storage.objects.create` and `storage.objects.get`.
    pub fn with_least_permissions(self) -> Self {
        self.gcs.deny("storage.objects.list");
        self.gcs.deny("storage.objects.delete");
        self.gcs.deny("storage.multipartUploads.create");
        self.gcs.deny("storage.multipartUploads.abort");
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("data").join(name)
    }

    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn append_to(&self, name: &str) -> File {
        File::options().append(true).create(true).open(self.path(name)).unwrap()
    }

    pub fn config_text(&self) -> String {
        self.settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect()
    }

    /// The config lies in the watched folder, where it must be left.
    pub fn start_with(&self, config: impl AsRef<[u8]>) -> Process {
        self.save("mover.cfg", config);
        let mut command = isolated(env!("CARGO_BIN_EXE_gcs-mover"), self.home.path(), &self.gcs.endpoint());
        command.arg("data/mover.cfg");
        Process::start(command)
    }

    pub fn start(&self) -> Process {
        self.start_with(self.config_text())
    }

    /// Writes the marker, and runs to the end.
    pub fn run(&self) -> Outcome {
        self.save(MARKER, "").start().finish()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join(&self.settings["logFile"])).unwrap_or_default()
    }

    /// What is in the folder, but for the config and the marker.
    pub fn left(&self) -> Vec<String> {
        let names = fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().file_name().display().to_string());
        let mut names: Vec<_> = names.filter(|name| name != "mover.cfg" && name != MARKER).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub fn object(&self, key: &str) -> Vec<u8> {
        self.gcs.objects().get(key).unwrap_or_else(|| panic!("no {key} in {:?}", self.gcs.keys())).data.to_vec()
    }
}

/// Returns stderr.
#[track_caller]
pub fn assert_ends(outcome: Outcome, code: i32) -> String {
    assert_eq!(outcome.code, Some(code), "{}", outcome.stderr);
    assert!(outcome.stdout.is_empty() && !outcome.printed(SECRET), "{outcome:?}");
    outcome.stderr
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// Asserts that there is just one member.
pub fn gunzip(mut packed: &[u8]) -> Vec<u8> {
    let mut content = Vec::new();
    flate2::bufread::GzDecoder::new(&mut packed).read_to_end(&mut content).unwrap();
    assert!(packed.is_empty(), "bytes follow the first member");
    content
}
