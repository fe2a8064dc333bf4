//! Follows the drawing instructions of a PDF's pages, for their text and the places of their images.

use hashbrown::{HashMap, HashSet};
use lopdf::content::{Content, Operation};
use lopdf::{Dictionary, Document, Object, ObjectId, Stream};

use super::file::{self, MAX_STREAM, Objects, SPLIT, damaged};
use super::font::Font;
use super::lines::{GlyphBox, Line, Lines};
use crate::error::Result;
use crate::memory::{KIB, MIB};
use crate::source::fetch::over_limit;
use crate::source::record::MemoryLimit;

/// Parsed instructions are some forty times their size, so they are taken a piece at a time.
const PIECE: usize = 128 * KIB;
const MAX_PIECE: usize = 4 * MIB;
const MAX_FORM_DEPTH: usize = 16;
const MAX_SAVED_STATES: usize = 10_000;
/// The instructions of a whole file, with those of a form counted at each use.
const MAX_WORK: usize = 512 * MIB;
/// What drawing a form and loading a font count for, besides their instructions.
const FORM_WORK: usize = KIB;
const FONT_WORK: usize = 16 * KIB;
const MAX_TEXT: usize = 16 * MIB;
/// What an image counts for as text.
const IMAGE_TEXT: usize = 32;

/// `[a, b, c, d, e, f]` takes `(x, y)` to `(ax + cy + e, bx + dy + f)`.
type Matrix = [f64; 6];
const IDENTITY: Matrix = [1.0, 0.0, 0.0, 1.0, 0.0, 0.0];

pub struct Page {
    pub lines: Vec<Line>,
    /// Their top left corners.
    pub images: Vec<[f64; 2]>,
}

pub struct Interpreter<'a> {
    document: &'a Document,
    limit: MemoryLimit,
    fonts: Vec<Font<'a>>,
    font_indexes: HashMap<*const Dictionary, usize>,
    /// Forms such as logos, which hold neither text nor images.
    blank_forms: HashSet<*const Stream>,
    work: usize,
    /// The bytes of text so far.
    output: usize,
    lines: Lines,
    images: Vec<[f64; 2]>,
}

#[derive(Clone, Copy)]
struct State {
    to_page: Matrix,
    font: Option<usize>,
    size: f64,
    character_spacing: f64,
    word_spacing: f64,
    stretch: f64,
    leading: f64,
}

/// A page or a form that is being drawn.
struct Frame<'a> {
    resources: Option<&'a Dictionary>,
    depth: usize,
    state: State,
    saved: Vec<State>,
    line_start: Matrix,
    /// How far along the line the next glyph is.
    offset: f64,
    /// The guessed widths since the line's start, and before it.
    guessed: (f64, f64),
}

/// `first`, and then `second`.
fn then(first: Matrix, second: Matrix) -> Matrix {
    let ([a, b, c, d, e, f], [g, h, i, j, k, l]) = (first, second);
    [a * g + b * i, a * h + b * j, c * g + d * i, c * h + d * j, e * g + f * i + k, e * h + f * j + l]
}

impl<'a> Frame<'a> {
    fn new(resources: Option<&'a Dictionary>, depth: usize, state: State) -> Self {
        Self { resources, depth, state, saved: Vec::new(), line_start: IDENTITY, offset: 0.0, guessed: (0.0, 0.0) }
    }

    fn start_line(&mut self, matrix: Matrix) {
        (self.line_start, self.offset, self.guessed) = (matrix, 0.0, (0.0, self.guessed.0 + self.guessed.1));
    }

    fn move_line(&mut self, [x, y]: [f64; 2]) {
        self.start_line(then([1.0, 0.0, 0.0, 1.0, x, y], self.line_start));
    }
}

impl<'a> Interpreter<'a> {
    pub fn new(document: &'a Document, limit: MemoryLimit) -> Self {
        Self {
            document,
            limit,
            fonts: Vec::new(),
            font_indexes: HashMap::new(),
            blank_forms: HashSet::new(),
            work: 0,
            output: 0,
            lines: Lines::default(),
            images: Vec::new(),
        }
    }

    pub fn page(&mut self, id: ObjectId) -> Result<Page> {
        let (document, mut content) = (self.document, Vec::new());
        for part in document.get_page_contents(id) {
            let stream = document.get_object(part).and_then(Object::as_stream).map_err(file::explain)?;
            let room = self.limit.cap(MAX_STREAM).saturating_sub(content.len());
            content.extend(file::unpack(stream, room)?);
            content.push(b'\n');
        }
        let resources = file::resources(document, document.get_dictionary(id).map_err(file::explain)?);
        let state = State {
            to_page: IDENTITY,
            font: None,
            size: 0.0,
            character_spacing: 0.0,
            word_spacing: 0.0,
            stretch: 1.0,
            leading: 0.0,
        };
        self.run(&content, Frame::new(resources, 0, state))?;
        Ok(Page { lines: std::mem::take(&mut self.lines).finish(), images: std::mem::take(&mut self.images) })
    }

    fn spend(&mut self, work: usize, output: usize) -> Result<()> {
        (self.work, self.output) = (self.work + work, self.output + output);
        match () {
            () if self.work > MAX_WORK => Err(over_limit("the sum of its drawings", MAX_WORK, SPLIT)),
            () if self.output > self.limit.cap(MAX_TEXT) => Err(over_limit("its text", MAX_TEXT, SPLIT)),
            () => Ok(()),
        }
    }

    fn run(&mut self, mut content: &[u8], mut frame: Frame<'a>) -> Result<()> {
        self.spend(content.len(), 0)?;
        while !content.is_empty() {
            next_operations(&mut content)?.iter().try_for_each(|operation| self.apply(operation, &mut frame))?;
        }
        Ok(())
    }

    /// An instruction with the wrong operands is passed over, as viewers do.
    fn apply(&mut self, Operation { operator, operands }: &Operation, frame: &mut Frame<'a>) -> Result<()> {
        let (document, state) = (self.document, &mut frame.state);
        let set = |field: &mut f64, scale: f64| *field = document.numbers(operands).map_or(*field, |[new]| new * scale);
        match (operator.as_str(), &operands[..]) {
            ("q", _) if frame.saved.len() < MAX_SAVED_STATES => frame.saved.push(*state),
            ("Q", _) => *state = frame.saved.pop().unwrap_or(*state),
            ("cm", _) => state.to_page = then(document.numbers(operands).unwrap_or(IDENTITY), state.to_page),
            ("Tc", _) => set(&mut state.character_spacing, 1.0),
            ("Tw", _) => set(&mut state.word_spacing, 1.0),
            ("Tz", _) => set(&mut state.stretch, 0.01),
            ("TL", _) => set(&mut state.leading, 1.0),
            ("Tf", [Object::Name(name), _]) => {
                set(&mut state.size, 1.0);
                let font = self.resource(frame.resources, b"Font", name).and_then(|font| font.as_dict().ok());
                state.font = font.map(|font| self.font(font)).transpose()?;
            }
            ("BT" | "Tm", _) => frame.start_line(document.numbers(operands).unwrap_or(IDENTITY)),
            ("Td" | "TD", _) => {
                if operator == "TD" {
                    set(&mut state.leading, -1.0);
                }
                frame.move_line(document.numbers(operands).unwrap_or_default());
            }
            ("T*" | "'" | "\"", _) => {
                if let Some([word, character]) = operands.get(..2).and_then(|spacings| document.numbers(spacings)) {
                    (state.word_spacing, state.character_spacing) = (word, character);
                }
                let leading = state.leading;
                frame.move_line([0.0, -leading]);
                self.show(operands.last_chunk::<1>().map_or(&[], |string| string), frame)?;
            }
            ("Tj", parts @ [_]) => self.show(parts, frame)?,
            ("TJ", [Object::Array(parts)]) => self.show(parts, frame)?,
            ("BI", _) => self.image(state.to_page)?,
            ("Do", [Object::Name(name)]) => match self.resource(frame.resources, b"XObject", name) {
                Some(Object::Stream(form)) if document.name(&form.dict, b"Subtype") == Some(b"Form") => {
                    self.form(form, frame)?;
                }
                Some(_) => self.image(state.to_page)?,
                None => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn resource(&self, resources: Option<&'a Dictionary>, kind: &[u8], name: &[u8]) -> Option<&'a Object> {
        self.document.field(self.document.dictionary(resources?, kind)?, name)
    }

    fn font(&mut self, font: &'a Dictionary) -> Result<usize> {
        let index = *self.font_indexes.entry(font).or_insert(self.fonts.len());
        if index == self.fonts.len() {
            self.spend(FONT_WORK, 0)?;
            self.fonts.push(Font::new(self.document, font, self.limit.cap(MAX_STREAM))?);
        }
        Ok(index)
    }

    fn image(&mut self, [_, _, c, d, e, f]: Matrix) -> Result<()> {
        self.images.push([e + c.min(0.0), f + d.max(0.0)]);
        self.spend(0, IMAGE_TEXT)
    }

    fn form(&mut self, form: &'a Stream, outer: &Frame<'a>) -> Result<()> {
        if self.blank_forms.contains(&(form as *const _)) {
            return Ok(());
        }
        if outer.depth == MAX_FORM_DEPTH {
            return Err(damaged(&format!("its forms draw one another over {MAX_FORM_DEPTH} deep")));
        }
        self.spend(FORM_WORK, 0)?;
        let (document, output) = (self.document, self.output);
        let matrix = document.numbers(document.array(&form.dict, b"Matrix")).unwrap_or(IDENTITY);
        let state = State { to_page: then(matrix, outer.state.to_page), ..outer.state };
        let resources = document.dictionary(&form.dict, b"Resources").or(outer.resources);
        let content = file::unpack(form, self.limit.cap(MAX_STREAM))?;
        self.run(&content, Frame::new(resources, outer.depth + 1, state))?;
        if self.output == output {
            self.blank_forms.insert(form);
        }
        Ok(())
    }

    /// `parts` are strings, and the distances to step back between them.
    fn show(&mut self, parts: &[Object], frame: &mut Frame) -> Result<()> {
        let State { to_page, font, size, character_spacing, word_spacing, stretch, .. } = frame.state;
        let [a, b, c, d, e, f] = then(frame.line_start, to_page);
        let (scale, height) = (a.hypot(b), c.hypot(d) * size.abs());
        let direction = [a, b].map(|part| part / scale * (size * stretch).signum());
        let at = |offset: f64| [e + a * offset, f + b * offset];
        for part in parts {
            let Object::String(string, _) = part else {
                frame.offset -= self.document.number(part).unwrap_or(0.0) / 1000.0 * size * stretch;
                continue;
            };
            let font = &mut self.fonts[font.ok_or_else(|| damaged("the font of some text is missing"))?];
            let (mut string, mut output, em, guesses) = (&string[..], 0, font.em, font.are_widths_guessed());
            while output <= self.limit.cap(MAX_TEXT)
                && let Some((glyph, is_space)) = font.next(&mut string)
            {
                let (start, width) = (frame.offset, glyph.width * size * stretch);
                let doubt = 0.1 * std::mem::take(&mut frame.guessed.1);
                let glyph_box =
                    GlyphBox { start: at(start), end: at(start + width), direction, size: height * em, doubt };
                self.lines.add(&glyph.text, glyph_box);
                frame.offset += width + (character_spacing + if is_space { word_spacing } else { 0.0 }) * stretch;
                frame.guessed.0 += if guesses { width.abs() * scale } else { 0.0 };
                output += glyph.text.len();
            }
            self.spend(0, output)?;
        }
        Ok(())
    }
}

/// A cut inside an instruction fails to parse, and then a later one is tried.
fn next_operations(content: &mut &[u8]) -> Result<Vec<Operation>> {
    for size in std::iter::successors(Some(PIECE), |size| Some(size + size / 4)).take_while(|size| *size <= MAX_PIECE) {
        let after_operator = |gaps: &[u8]| {
            let ends =
                content[..size].windows(2).rposition(|pair| pair[0].is_ascii_alphabetic() && gaps.contains(&pair[1]));
            ends.map(|end| end + 2).filter(|len| *len > size / 2)
        };
        let is_last = content.len() <= size;
        let len = if is_last { None } else { after_operator(b"\r\n").or_else(|| after_operator(b" ")) };
        let Some(len) = len.or(is_last.then_some(content.len())) else { continue };
        // The parser takes a comment only if a line break ends it.
        match Content::decode_strict(&[&content[..len], b"\n"].concat()) {
            Ok(parsed) => {
                *content = &content[len..];
                return Ok(parsed.operations);
            }
            Err(_) if is_last => break,
            Err(_) => {}
        }
    }
    Err(damaged("the drawing instructions of a page cannot be parsed"))
}
