//! What the codes in a PDF's strings stand for, and how wide they are.

use std::sync::LazyLock;

use hashbrown::HashMap;
use lopdf::{Dictionary, Document, Encoding, Object, Stream, dictionary};
use regex::bytes::Regex;
use unicode_normalization::UnicodeNormalization;

use super::file::{self, Objects};
use crate::error::Result;

pub const UNKNOWN: &str = "\u{fffd}";

pub struct Glyph {
    pub text: String,
    /// In units of the font's size.
    pub width: f64,
}

pub struct Font<'a> {
    /// Whether its codes may have two bytes.
    is_composite: bool,
    /// Whether they all have two, and are the numbers of its glyphs.
    is_identity: bool,
    to_unicode: Option<Encoding<'a>>,
    /// For the codes that `to_unicode` lacks.
    names: HashMap<u32, Vec<u8>>,
    /// By code, for those that have no name either.
    base_texts: Vec<String>,
    /// The first code, the last and their width, in order.
    widths: Vec<(u32, u32, f64)>,
    /// `None` for the standard fonts, whose widths a PDF need not give.
    default_width: Option<f64>,
    is_monospaced: bool,
    /// The height of a line at size 1.
    pub em: f64,
    glyphs: HashMap<u32, Glyph>,
}

impl<'a> Font<'a> {
    /// `max_stream` is what one of the font's streams may unpack to.
    pub fn new(document: &'a Document, font: &'a Dictionary, max_stream: usize) -> Result<Self> {
        let subtype = document.name(font, b"Subtype");
        let mut this = Self {
            is_composite: subtype == Some(b"Type0"),
            is_identity: document.name(font, b"Encoding").is_some_and(|name| name.starts_with(b"Identity")),
            to_unicode: to_unicode(document, font, max_stream)?,
            base_texts: Vec::new(),
            names: HashMap::new(),
            widths: Vec::new(),
            default_width: None,
            is_monospaced: document.name(font, b"BaseFont").is_some_and(|name| name.starts_with(b"Courier")),
            em: 1.0,
            glyphs: HashMap::new(),
        };
        if this.is_composite {
            // Some of the encodings that have a name are UTF-16.
            this.to_unicode = this.to_unicode.or(document.name(font, b"Encoding").map(Encoding::SimpleEncoding));
            this.read_composite_widths(document, font);
        } else {
            this.read_encoding(document, font, max_stream)?;
            this.read_widths(document, font, subtype == Some(b"Type3"));
        }
        Ok(this)
    }

    /// Takes the next code off a string, and returns its glyph and whether it is the one-byte space.
    pub fn next(&mut self, string: &mut &[u8]) -> Option<(&Glyph, bool)> {
        let is_short = |byte: u8| match &self.to_unicode {
            Some(Encoding::UnicodeMapEncoding(map)) => !self.is_identity && map.bf_ranges[0].contains_key(&byte.into()),
            _ => false,
        };
        let len = match **string {
            [] => return None,
            // A surrogate pair, in a font whose codes are UTF-16.
            [0xd8..=0xdb, _, _, _, ..] if matches!(self.to_unicode, Some(Encoding::SimpleEncoding(_))) => 4,
            [first, _, ..] if self.is_composite && !is_short(first) => 2,
            _ => 1,
        };
        let bytes = string.split_off(..len)?;
        let code = bytes.iter().fold(0, |code, byte| code << 8 | u32::from(*byte));
        if !self.glyphs.contains_key(&code) {
            self.glyphs.insert(code, self.look_up(code, bytes));
        }
        Some((&self.glyphs[&code], bytes == b" "))
    }

    pub fn are_widths_guessed(&self) -> bool {
        self.default_width.is_none() && !self.is_monospaced
    }

    fn look_up(&self, code: u32, bytes: &[u8]) -> Glyph {
        let mapped = match &self.to_unicode {
            // Maps often spell a code with the wrong number of bytes.
            Some(Encoding::UnicodeMapEncoding(map)) => map
                .get(code, bytes.len() as u8)
                .or_else(|| map.get(code, 3 - bytes.len() as u8))
                .and_then(|units| String::from_utf16(&units).ok()),
            named => named.as_ref().and_then(|named| named.bytes_to_string(bytes).ok()),
        };
        let unmapped = || match self.names.get(&code) {
            Some(name) => text_of_name(name),
            None => self.base_texts.get(code as usize).filter(|text| !text.is_empty()).cloned(),
        };
        let text = mapped.or_else(unmapped).unwrap_or_else(|| UNKNOWN.into());
        let is_ligature = text.starts_with(|c| ('\u{fb00}'..='\u{fb06}').contains(&c));
        let text = if is_ligature { text.nfkc().collect() } else { text.replace('\0', "") };
        let given = self.widths[..self.widths.partition_point(|(first, ..)| *first <= code)].last();
        let given = given.filter(|(_, last, _)| code <= *last).map(|(.., width)| *width).or(self.default_width);
        let width = given.unwrap_or(match text.chars().next().unwrap_or(' ') {
            _ if self.is_monospaced => 0.6,
            'f' | 'i' | 'j' | 'l' | 'r' | 't' | 'I' | ' ' | '!' | '\'' | '(' | ')' | ','..='/' | ':' | ';' => 0.28,
            'm' | 'M' | 'W' => 0.85,
            'w' | 'A'..='Z' => 0.7,
            _ => 0.54,
        });
        Glyph { text, width }
    }

    fn read_encoding(&mut self, document: &'a Document, font: &'a Dictionary, max_stream: usize) -> Result<()> {
        let changes = document.dictionary(font, b"Encoding");
        let base = changes.map_or(document.name(font, b"Encoding"), |changes| document.name(changes, b"BaseEncoding"));
        let mut only_base = dictionary! {"Type" => "Font"};
        base.into_iter().for_each(|name| only_base.set("Encoding", Object::Name(name.into())));
        if let Ok(table) = only_base.get_font_encoding(document) {
            self.base_texts = (0..=u8::MAX).map(|code| table.bytes_to_string(&[code]).unwrap_or_default()).collect();
        }
        let program = document.dictionary(font, b"FontDescriptor").and_then(|about| document.field(about, b"FontFile"));
        if let (None, None, Some(Object::Stream(program))) = (base, &self.to_unicode, program) {
            // A Type 1 font program lists its own encoding in the clear.
            static ENTRY: LazyLock<Regex> =
                LazyLock::new(|| Regex::new(r"(?-u)dup (\d{1,3}) ?/([\w.]+) put").expect("the pattern is valid"));
            let program = file::unpack(program, max_stream)?;
            for (_, [code, name]) in ENTRY.captures_iter(&program).map(|entry| entry.extract()) {
                self.names.insert(code.iter().fold(0, |code, digit| 10 * code + u32::from(digit - b'0')), name.into());
            }
        }
        let mut next = 0u32;
        for change in changes.map_or(&[][..], |changes| document.array(changes, b"Differences")) {
            match change {
                Object::Integer(code) => next = *code as u32,
                Object::Name(name) => {
                    self.names.insert(next, name.clone());
                    next = next.saturating_add(1);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn read_widths(&mut self, document: &Document, font: &Dictionary, is_drawn: bool) {
        let matrix = document.array(font, b"FontMatrix").first().filter(|_| is_drawn);
        let scale = matrix.and_then(|scale| document.number(scale)).map_or(0.001, f64::abs);
        let first = font.get(b"FirstChar").ok().and_then(|first| document.number(first)).unwrap_or(0.0);
        self.add_widths(document, first as u32, document.array(font, b"Widths"), scale);
        self.default_width = (!self.widths.is_empty()).then_some(0.0);
        let widths: Vec<_> = self.widths.iter().map(|(.., width)| *width).filter(|width| *width > 0.0).collect();
        // A font that the PDF draws itself may have any scale, and letters are about half as wide as a line is high.
        if is_drawn && !widths.is_empty() {
            self.em = 2.0 * widths.iter().sum::<f64>() / widths.len() as f64;
        }
    }

    fn read_composite_widths(&mut self, document: &Document, font: &Dictionary) {
        let descendant = document.array(font, b"DescendantFonts").first().and_then(|first| document.resolve(first));
        let Some(Object::Dictionary(descendant)) = descendant else { return };
        let default = descendant.get(b"DW").ok().and_then(|width| document.number(width));
        self.default_width = Some(default.unwrap_or(1000.0) / 1000.0);
        // Widths go by glyph, and other encodings number those in tables that are not in the file.
        if !self.is_identity {
            return;
        }
        let mut entries = document.array(descendant, b"W").iter();
        while let Some(first) = entries.next().and_then(|first| document.number(first)) {
            match entries.next().and_then(|second| document.resolve(second)) {
                Some(Object::Array(widths)) => self.add_widths(document, first as u32, widths, 0.001),
                last => {
                    let [last, width] = [last, entries.next()].map(|entry| document.number(entry?));
                    self.widths
                        .extend(last.zip(width).map(|(last, width)| (first as u32, last as u32, width / 1000.0)));
                }
            }
        }
        self.widths.sort_by_key(|(first, ..)| *first);
    }

    fn add_widths(&mut self, document: &Document, first: u32, widths: &[Object], scale: f64) {
        let room = (1usize << 16).saturating_sub(self.widths.len());
        let entry = |(code, width)| Some((code, code, document.number(width)? * scale));
        self.widths.extend((first..=u32::MAX).zip(widths).take(room).filter_map(entry));
    }
}

/// The font's own map from codes to characters.
fn to_unicode<'a>(document: &Document, font: &Dictionary, max_stream: usize) -> Result<Option<Encoding<'a>>> {
    static NO_TEXT: LazyLock<Regex> = LazyLock::new(|| Regex::new("<>").expect("the pattern is valid"));
    let Some(Object::Stream(source)) = document.field(font, b"ToUnicode") else { return Ok(None) };
    // The library rejects a whole map if a glyph in it stands for nothing. A NUL is dropped later.
    let source = NO_TEXT.replace_all(&file::unpack(source, max_stream)?, b"<0000>").into_owned();
    let font = dictionary! {"Type" => "Font", "ToUnicode" => Stream::new(Dictionary::new(), source)};
    let Ok(Encoding::UnicodeMapEncoding(mut map)) = font.get_font_encoding(document) else { return Ok(None) };
    // The rest of it is for writing, and can take megabytes.
    let ranges = std::mem::take(&mut map).bf_ranges;
    map.bf_ranges = ranges;
    Ok(Some(Encoding::UnicodeMapEncoding(map)))
}

/// By Adobe's rules: `a.sc` is `a`, `f_i` is `f` and `i`, and `uni20AC` is that character.
fn text_of_name(name: &[u8]) -> Option<String> {
    let part = |part: &str| {
        let hex = part.strip_prefix("uni").or(part.strip_prefix('u')).filter(|hex| (4..=6).contains(&hex.len()));
        let by_number = hex.and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?)).map(String::from);
        // The library's list of glyph names can be reached only through a font.
        let changes = dictionary! {"Differences" => vec![0.into(), part.into()]};
        let (font, document) = (dictionary! {"Type" => "Font", "Encoding" => changes}, Document::new());
        by_number.or(font.get_font_encoding(&document).ok()?.bytes_to_string(&[0]).ok()).filter(|text| !text.is_empty())
    };
    str::from_utf8(name).ok()?.split('.').next()?.split('_').map(part).collect()
}
