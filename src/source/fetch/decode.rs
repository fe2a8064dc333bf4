//! Text in any encoding, as UTF-8.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::error::{Error, Result};
use crate::memory::KIB;
use crate::protocol::settings::Settings;

/// Python's names that <https://encoding.spec.whatwg.org/> lacks or reads otherwise, without dashes and underscores.
const PYTHON_NAMES: [(&str, &str); 9] = [
    ("utf8sig", "utf-8"),
    ("ascii", "utf-8"),
    ("utf16le", "utf-16le"),
    ("utf16be", "utf-16be"),
    ("cp932", "shift_jis"),
    ("cp936", "gbk"),
    ("cp949", "euc-kr"),
    ("cp950", "big5"),
    ("macroman", "macintosh"),
];

/// A byte-order mark overrides the encoding that it is given. Pass its errors through `read_error`.
pub struct Utf8Reader<'a> {
    bytes: Box<dyn BufRead + 'a>,
    decoder: Decoder,
    text: Vec<u8>,
    unread: Range<usize>,
    line: usize,
    last: DecoderResult,
    has_ended: bool,
}

/// Reads a format's `encoding` option.
pub fn encoding(settings: &Settings) -> Result<Option<&'static Encoding>> {
    let Some(name) = settings.text("encoding")? else { return Ok(None) };
    let dashed = name.trim().to_ascii_lowercase().replace(['_', ' '], "-");
    let bare = dashed.replace('-', "");
    let alias = PYTHON_NAMES.iter().find(|(python, _)| *python == bare).map(|(_, label)| *label);
    let mut labels = alias.into_iter().chain([dashed.as_str(), &bare]).chain((bare == "utf16").then_some("utf-16"));
    let problem = "is no known encoding. Use one such as `utf8`, `cp1252`, `latin1`, `utf-16` or `shift_jis`";
    let found = labels.find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    found.map(Some).ok_or_else(|| settings.invalid("encoding", problem))
}

impl<'a> Utf8Reader<'a> {
    pub fn new(bytes: Box<dyn BufRead + 'a>, encoding: &'static Encoding) -> Self {
        let (decoder, text) = (encoding.new_decoder(), vec![0; 32 * KIB]);
        Self { bytes, decoder, text, unread: 0..0, line: 1, last: DecoderResult::InputEmpty, has_ended: false }
    }

    fn invalid_text(&self) -> Error {
        let encoding = self.decoder.encoding();
        let guess = if encoding == UTF_8 { ", such as `cp1252` for a file from Windows" } else { "" };
        Error::config(format!(
            "line {} is not {} text. Set the format's `encoding` to the one that the file has{guess}.",
            self.line,
            encoding.name()
        ))
    }
}

impl BufRead for Utf8Reader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread.is_empty() {
            if matches!(self.last, DecoderResult::Malformed(..)) {
                return Err(io::Error::other(self.invalid_text()));
            }
            if self.has_ended {
                break;
            }
            let bytes = self.bytes.fill_buf()?;
            self.has_ended = bytes.is_empty();
            let (last, read, written) =
                self.decoder.decode_to_utf8_without_replacement(bytes, &mut self.text, self.has_ended);
            self.bytes.consume(read);
            self.line += bytecount::count(&self.text[..written], b'\n');
            (self.last, self.unread) = (last, 0..written);
        }
        Ok(&self.text[self.unread.clone()])
    }

    fn consume(&mut self, amount: usize) {
        self.unread.start += amount;
    }
}

impl Read for Utf8Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        super::input::read_buffered(self, buffer)
    }
}
