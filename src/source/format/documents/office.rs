//! The zip packages in which office programs save their files.

use zip::ZipArchive;

use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::source::fetch::{RandomAccess, SeekableReader, zip_error};
use crate::source::format::text::xml::{Node, Tree, XmlReader};

pub const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// Starts the formats of Office 97, and any Office file that has a password.
pub const COMPOUND_MAGIC: &[u8] = b"\xD0\xCF\x11\xE0";

/// Real parts shrink about tenfold. Up to `FREE_SIZE`, one may have any ratio.
const MAX_RATIO: u64 = 200;
const FREE_SIZE: u64 = 32 * MIB as u64;

pub struct Package(ZipArchive<SeekableReader>);

/// A file in a package. Reading it fails if it is longer than its header says.
pub type Part<'a> = zip::read::ZipFile<'a, SeekableReader>;

/// The bytes by which a file's kind is told.
pub fn start_of(file: &RandomAccess) -> Result<bytes::Bytes> {
    file.read(0..file.size().min(KIB as u64))
}

/// About the memory that reading a file may take: what it unpacks to, if it is a zip package, and otherwise its size.
pub fn unpacked_size(file: &RandomAccess) -> usize {
    let is_package = start_of(file).is_ok_and(|start| start.starts_with(ZIP_MAGIC));
    let size = is_package.then(|| Package::open(file).ok()?.0.decompressed_size()).flatten();
    size.map_or(file.size() as usize, |size| size.try_into().unwrap_or(usize::MAX))
}

pub fn has_password() -> Error {
    Error::config("it is protected by a password. Save a copy without one.")
}

impl Package {
    pub fn open(file: &RandomAccess) -> Result<Self> {
        ZipArchive::new(file.seekable()).map(Self).map_err(zip_error)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.file_names().flatten().map(String::from).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.index_for_name(name).is_some()
    }

    pub fn part(&mut self, name: &str, limit_mib: u64) -> Result<Part<'_>> {
        let bytes = self.0.by_name(name).map_err(zip_error)?;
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

    pub fn reader(&mut self, name: &str, limit_mib: u64) -> Result<XmlReader<Part<'_>>> {
        Ok(XmlReader::new(self.part(name, limit_mib)?, "Split the file."))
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
        let (mut reader, mut tree) = (self.reader(name, limit_mib)?, Tree::default());
        while let Some(index) = reader.open(&mut tree)? {
            if tags.contains(&tree.node(index).local_name()) {
                reader.fill(&mut tree, index)?;
                visit(tree.node(index))?;
            }
            tree.truncate(index);
        }
        Ok(())
    }
}
