//! The zip packages in which office programs save their files.

use zip::ZipArchive;
use zip::result::ZipError;

use super::xml::{Markup, Node, Tree};
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::object::{RangeReader, Ranges};
use crate::store::ReadAhead;

pub const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// Starts the formats of Office 97, and any Office file that has a password.
pub const COMPOUND_MAGIC: &[u8] = b"\xD0\xCF\x11\xE0";

/// Real parts shrink about tenfold. Up to `FREE_SIZE`, one may have any ratio.
const MAX_RATIO: u64 = 200;
const FREE_SIZE: u64 = 32 * MIB as u64;

pub struct Package(ZipArchive<RangeReader>);

/// Reading fails if it is longer than its header says.
pub type Part<'a> = zip::read::ZipFile<'a, RangeReader>;

/// For a library that seeks about in a file that is on this machine.
pub fn seekable(file: &Ranges) -> RangeReader {
    file.reader(0..file.size(), ReadAhead { piece: 128 * KIB, ahead: 1 })
}

/// The bytes by which a file's kind is told.
pub fn start_of(file: &Ranges) -> Result<bytes::Bytes> {
    file.read(0..file.size().min(KIB as u64))
}

pub fn has_password() -> Error {
    Error::config("it is protected by a password. Save a copy without one.")
}

fn unusable(error: ZipError) -> Error {
    Error::config(format!("it cannot be unzipped, and so is cut short or damaged ({error}). Replace the file."))
}

impl Package {
    pub fn open(file: &Ranges) -> Result<Self> {
        ZipArchive::new(seekable(file)).map(Self).map_err(unusable)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.file_names().flatten().map(String::from).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.index_for_name(name).is_some()
    }

    pub fn part(&mut self, name: &str, limit_mib: u64) -> Result<Part<'_>> {
        let bytes = self.0.by_name(name).map_err(unusable)?;
        let size = bytes.size();
        let excess = match size {
            _ if size > limit_mib * MIB as u64 => format!("{limit_mib} MiB"),
            _ if size > FREE_SIZE && size / MAX_RATIO > bytes.compressed_size() => {
                format!("{MAX_RATIO} times its size")
            }
            _ => return Ok(bytes),
        };
        Err(Error::config(format!("its part `{name}` unpacks to over {excess}, which is the limit. Split the file.")))
    }

    pub fn markup(&mut self, name: &str, limit_mib: u64) -> Result<Markup<Part<'_>>> {
        Ok(Markup::new(self.part(name, limit_mib)?, "Split the file."))
    }

    /// Visits the outermost elements that have one of these local names. A part that is not there has none.
    pub fn visit(
        &mut self,
        name: &str,
        limit_mib: u64,
        tags: &[&str],
        mut visit: impl FnMut(Node) -> Result<()>,
    ) -> Result<()> {
        if !self.has(name) {
            return Ok(());
        }
        let (mut markup, mut tree) = (self.markup(name, limit_mib)?, Tree::default());
        while let Some(index) = markup.open(&mut tree)? {
            if tags.contains(&tree.node(index).local_name()) {
                markup.fill(&mut tree, index)?;
                visit(tree.node(index))?;
            }
            tree.truncate(index);
        }
        Ok(())
    }
}
