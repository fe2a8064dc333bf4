//! Finds the files in an object: the object itself, decompressed, or the members of an archive.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow::{self, Continue};

use super::error::{read_error, zip_error};
use super::input::{Content, Input};
use super::object::Object;
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};

/// The tar library holds a member's long name and extended header in memory.
const MAX_TAR_HEADER: u64 = MIB as u64;
/// A tar archive ends with empty blocks of this size.
const TAR_BLOCK: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Codec {
    Gzip,
    Bzip2,
    Zstd,
}

/// How a format reads a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    InOrder,
    /// The footer first, and then only what is needed.
    ByRange,
    /// In order, with compressed files and archives left as they are.
    Packed,
}

/// Gets each file with its name for errors, and may break to leave the rest of the object unread.
pub type Visit<'a> = &'a mut dyn FnMut(&str, Input) -> Result<ControlFlow<()>>;

pub struct Unpacker<'a, 'b> {
    object: &'a Object,
    label: String,
    access: Access,
    visit: Visit<'b>,
}

impl Access {
    /// Whether an object of this name is read by range.
    pub(super) fn needs_ranges(self, name: &str) -> bool {
        match self {
            Self::Packed => false,
            _ if strip(name, ".zip").is_some() => true,
            Self::InOrder => false,
            Self::ByRange => compression(name).is_none() && strip(name, ".tar").is_none(),
        }
    }
}

impl<'a, 'b> Unpacker<'a, 'b> {
    pub fn new(object: &'a Object, access: Access, visit: Visit<'b>) -> Self {
        Self { object, label: object.uri.clone(), access, visit }
    }

    /// Names the file that is being read.
    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn unpack(&mut self, content: Content) -> Result<ControlFlow<()>> {
        let key = &self.object.entry.key;
        let encoding = self.object.is_gzip_encoded().then_some(Codec::Gzip);
        let (name, codecs) = match compression(key) {
            // On a `.gz` object, `Content-Encoding: gzip` mostly names the file's own compression.
            Some((_, Codec::Gzip)) if self.access == Access::Packed => (key.clone(), [None, None]),
            Some((name, codec)) if self.access != Access::Packed => (name, [encoding, Some(codec)]),
            _ => (key.clone(), [encoding, None]),
        };
        let content = codecs.into_iter().try_fold(content, decompress)?;
        match self.access {
            Access::InOrder | Access::ByRange if strip(&name, ".zip").is_some() => self.zip(content),
            Access::InOrder | Access::ByRange if strip(&name, ".tar").is_some() => self.tar(content.stream()?),
            _ => self.file(&name, content),
        }
    }

    fn zip(&mut self, content: Content) -> Result<ControlFlow<()>> {
        let mut archive = zip::ZipArchive::new(content.random_access()?.seekable()).map_err(zip_error)?;
        for index in 0..archive.len() {
            let member = archive.by_index(index).map_err(zip_error)?;
            let name = member.name().map_err(zip_error)?.replace('\\', "/");
            if member.is_file() && self.member(&name, member)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(Continue(()))
    }

    fn tar(&mut self, stream: impl Read) -> Result<ControlFlow<()>> {
        let allowance = Cell::new(MAX_TAR_HEADER);
        let mut archive = tar::Archive::new(LimitedReader { stream, allowance: &allowance });
        // Archives that were joined end to end have empty blocks between them.
        archive.set_ignore_zeros(true);
        // The library's own messages quote what it took for a header.
        let unusable = |error: io::Error| {
            error.downcast().unwrap_or_else(|_| Error::config("it is no whole tar archive. Replace the file."))
        };
        for member in archive.entries().map_err(unusable)? {
            let mut member = member.map_err(unusable)?;
            allowance.set(u64::MAX);
            let (name, kind) =
                (String::from_utf8_lossy(&member.path_bytes()).into_owned(), member.header().entry_type());
            if (kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse())
                && self.member(&name, &mut member)?.is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
            drain(&mut member)?;
            allowance.set(MAX_TAR_HEADER);
        }
        // A writer that was cut off between two members leaves no other sign.
        if MAX_TAR_HEADER - allowance.get() < TAR_BLOCK {
            return Err(unusable(io::ErrorKind::UnexpectedEof.into()));
        }
        drain(&mut archive.into_inner().stream).map(Continue)
    }

    fn member(&mut self, name: &str, bytes: impl Read) -> Result<ControlFlow<()>> {
        let is_hidden = |part: &str| matches!(part, "__MACOSX" | "_SUCCESS") || part.starts_with('.');
        if name.split('/').filter(|part| !matches!(*part, "." | "..")).any(is_hidden) {
            return Ok(Continue(()));
        }
        self.label = format!("{} (member `{}`)", self.object.uri, name.chars().take(200).collect::<String>());
        let (name, codec) = compression(name).map_or((name.into(), None), |(name, codec)| (name, Some(codec)));
        if [".zip", ".tar"].iter().any(|suffix| strip(&name, suffix).is_some()) {
            return Err(Error::config("an archive inside an archive is not read. Unpack the outer one."));
        }
        let mut bytes = buffered(bytes);
        let flow = self.file(&name, decompress(Content::Stream(Box::new(&mut bytes)), codec)?)?;
        if flow.is_continue() {
            // A zip member's checksum is compared at its end.
            drain(&mut bytes)?;
        }
        self.label = self.object.uri.clone();
        Ok(flow)
    }

    fn file(&mut self, name: &str, mut content: Content) -> Result<ControlFlow<()>> {
        if let Content::Stream(stream) = &mut content
            && stream.fill_buf().map_err(read_error)?.is_empty()
        {
            return Ok(Continue(()));
        }
        let (entry, uri) = (&*self.object.entry, &*self.object.uri);
        (self.visit)(&self.label, Input { name, is_member: self.label != uri, entry, uri, content })
    }
}

fn strip<'a>(name: &'a str, suffix: &str) -> Option<&'a str> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(stem)
}

/// The name of the file once it is decompressed, and the codec that its suffix names.
fn compression(name: &str) -> Option<(String, Codec)> {
    let suffixes = [
        (".gz", "", Codec::Gzip),
        (".tgz", ".tar", Codec::Gzip),
        (".bz2", "", Codec::Bzip2),
        (".zst", "", Codec::Zstd),
    ];
    suffixes.into_iter().find_map(|(suffix, inner, codec)| Some((format!("{}{inner}", strip(name, suffix)?), codec)))
}

/// Bytes that do not start as the codec's do are left alone: `a.parquet.gz` often names only the codec of its pages.
fn decompress(mut content: Content, codec: Option<Codec>) -> Result<Content> {
    let Some(codec) = codec else { return Ok(content) };
    let start = match &mut content {
        Content::Stream(stream) => stream.fill_buf().map_err(read_error)?.iter().take(4).copied().collect(),
        Content::RandomAccess(file) => file.read(0..file.size().min(4))?.to_vec(),
    };
    Ok(Content::Stream(match (codec, &start[..]) {
        (Codec::Gzip, [0x1f, 0x8b, ..]) => Box::new(buffered(flate2::bufread::MultiGzDecoder::new(content.stream()?))),
        (Codec::Bzip2, [b'B', b'Z', b'h', ..]) => {
            Box::new(buffered(bzip2::bufread::MultiBzDecoder::new(content.stream()?)))
        }
        (Codec::Zstd, [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18]) => {
            Box::new(buffered(zstd::Decoder::with_buffer(content.stream()?).map_err(read_error)?))
        }
        _ => return Ok(content),
    }))
}

fn buffered<R: Read>(reader: R) -> BufReader<R> {
    BufReader::with_capacity(128 * KIB, reader)
}

pub fn drain(reader: &mut impl Read) -> Result<()> {
    io::copy(reader, &mut io::sink()).map(drop).map_err(read_error)
}

/// Fails once more than the allowance was read.
struct LimitedReader<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.stream.read(buffer).map_err(|error| io::Error::other(read_error(error)))?;
        let too_long = || Error::config("it has over 1 MiB of headers or padding in a row. Pack it again.");
        self.allowance.set(self.allowance.get().checked_sub(len as u64).ok_or_else(|| io::Error::other(too_long()))?);
        Ok(len)
    }
}
