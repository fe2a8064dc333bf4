//! Joins the glyphs of a page into words and lines, in the order in which they are drawn.

/// In units of the font's size: the least gap between words, lines and paragraphs.
const WORD_GAP: f64 = 0.15;
const LINE_GAP: f64 = 0.6;
const PARAGRAPH_GAP: f64 = 1.7;

pub struct Line {
    pub text: String,
    /// Of its baseline. It grows up the page.
    pub y: f64,
    pub starts_paragraph: bool,
}

/// Where a glyph is on the page.
#[derive(Clone, Copy)]
pub struct GlyphBox {
    pub start: [f64; 2],
    pub end: [f64; 2],
    /// That of the writing, with length 1.
    pub direction: [f64; 2],
    pub size: f64,
    /// How far `start` may be from where the last glyph really ended, if the widths before it were guessed.
    pub doubt: f64,
}

#[derive(Default)]
pub struct Lines {
    lines: Vec<Line>,
    last: Option<GlyphBox>,
    has_space: bool,
}

impl Lines {
    pub fn add(&mut self, text: &str, glyph_box: GlyphBox) {
        if text.trim().is_empty() {
            self.has_space |= !text.is_empty();
            return;
        }
        let has_space = std::mem::take(&mut self.has_space);
        let (along, across) = self.last.replace(glyph_box).map_or((0.0, f64::INFINITY), |last| {
            let ([x, y], size) =
                ([0, 1].map(|axis| glyph_box.start[axis] - last.end[axis]), glyph_box.size.max(last.size));
            let [right, up] = last.direction;
            ((x * right + y * up + glyph_box.doubt) / size, (y * right - x * up).abs() / size)
        });
        match self.lines.last_mut().filter(|_| across <= LINE_GAP) {
            Some(line) => {
                line.text.extend((has_space || !(-1.0..WORD_GAP).contains(&along)).then_some(' '));
                line.text += text;
            }
            None => self.lines.push(Line {
                text: text.into(),
                y: glyph_box.start[1],
                starts_paragraph: across > PARAGRAPH_GAP,
            }),
        }
    }

    pub fn finish(self) -> Vec<Line> {
        self.lines
    }
}
