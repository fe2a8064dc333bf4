//! The source of values for JSON: walks a record against its plan, once, and gives each value to a `RowEncoder`.

use super::csv;
use super::encode::{Loss, RowEncoder};
use super::layout::{self, PRESENT};
use super::plan::{Kind, Node, Object, ROOT};
use super::reorder::{Reorderer, Run};
use crate::json::{Cursor, JsonError, KeyPattern, Member, Span, Token};
use crate::schema::Scalar;
use crate::schema::coerce::{self, Coerced, Invalid};

#[derive(Default)]
pub struct Walker<'a> {
    pub row: RowEncoder<'a>,
    /// After a walk, the top-level members that the plan lacks. During it, also those of the objects that are open.
    pub undeclared: Vec<Member<'a>>,
    /// The values of watched members, each with the member's index in the root.
    pub watched: Vec<(usize, Span<'a>)>,
    /// Where in the input the record starts.
    record_start: usize,
    /// The bytes of the record that lie outside the cursor's input.
    other_bytes: usize,
    /// The runs that were written so far, of every object that is open.
    runs: Vec<Run>,
    /// Set at the first repeated key, whose object is then walked again. From there on each member is a run of its own.
    has_repeats: bool,
    reorderer: Reorderer,
    buffer: Vec<u8>,
}

impl<'a> Walker<'a> {
    /// Forgets the last record. The next one starts at the cursor.
    #[inline]
    pub fn begin(&mut self, cursor: &Cursor) {
        self.begin_values(0);
        self.record_start = cursor.position();
    }

    /// Forgets the last record. The next one has `size` bytes, and its values come one by one, each with its own cursor.
    #[inline]
    pub fn begin_values(&mut self, size: usize) {
        self.row.clear();
        self.undeclared.clear();
        self.watched.clear();
        (self.record_start, self.other_bytes) = (0, size);
    }

    /// Makes the walker usable again after an error.
    pub fn abandon(&mut self) {
        self.runs.clear();
        self.row.abandon();
    }

    /// Like `value`, for a top-level scalar whose text does not live as long as the row.
    pub fn transient_scalar(&mut self, node: &Node, scalar: Span) {
        let mut walker = Walker::default();
        std::mem::swap(&mut walker.row.columns, &mut self.row.columns);
        walker.any_value(node, &mut Cursor::new(scalar.bytes)).expect("a span is valid JSON");
        std::mem::swap(&mut walker.row.columns, &mut self.row.columns);
        self.row.adopt_notes(&walker.row);
    }

    /// Walks the object whose brace `peek` returned.
    ///
    /// Keys nearly always come in the plan's order, so members are written as they come, and put in order afterwards
    /// only if they did not.
    pub fn object(&mut self, object: &Object, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let (first_run, first_undeclared, from) = (self.runs.len(), self.undeclared.len(), self.row.position());
        let (opening, has_repeats) = (cursor.position(), self.has_repeats);
        let (mut next, mut in_order) = (0, true);
        let mut more = cursor.enter(b'}')?;
        while more {
            let mut member = next;
            if !(in_order && object.members.get(next).is_some_and(|(key, _)| cursor.eat_key(key))) {
                let Some(found) = self.find_member(object, cursor)? else {
                    more = cursor.more(b'}')?;
                    continue;
                };
                member = found;
                in_order &= member >= next;
                if in_order {
                    object.write_absent(next, member, &mut self.row.columns);
                }
            }
            let (start, last) = (self.row.columns.len(), if has_repeats { member + 1 } else { object.members.len() });
            next = last - self.run(&object.members[member..last], cursor)?;
            more = cursor.more(b'}')?;
            if more || !in_order {
                let (member, next_member, notes_end) = (member as u32, next as u32, self.row.notes.len() as u32);
                self.runs.push(Run { member, next_member, notes_end, start, end: self.row.columns.len() });
            }
        }
        if !in_order {
            let found_repeat;
            (next, found_repeat) = self.reorderer.rewrite(object, &self.runs[first_run..], from, &mut self.row);
            if found_repeat && !has_repeats {
                self.has_repeats = true;
                self.runs.truncate(first_run);
                self.undeclared.truncate(first_undeclared);
                self.row.rewind(from);
                cursor.rewind(opening);
                return self.object(object, cursor);
            }
        }
        if next < object.members.len() {
            object.write_absent(next, object.members.len(), &mut self.row.columns);
        }
        if self.undeclared.len() > first_undeclared && object.field != ROOT {
            self.note_undeclared(object, first_undeclared);
        }
        self.runs.truncate(first_run);
        Ok(())
    }

    /// Writes the first member, whose key was read, and those that follow it in order. Returns how many are left.
    #[inline(always)]
    fn run(&mut self, mut members: &[(KeyPattern, Node)], cursor: &mut Cursor<'a>) -> Result<usize, JsonError> {
        cursor.peek();
        let mut rest = cursor.rest();
        while let [(_, node), later @ ..] = members {
            rest = match node.fast_path.write(rest, &mut self.row.columns) {
                Some(rest) => rest,
                None => {
                    cursor.resume_at(rest);
                    self.any_value(node, cursor)?;
                    cursor.rest()
                }
            };
            members = later;
            let Some(value) = later.first().and_then(|(key, _)| key.strip(rest, true)) else { break };
            rest = value;
        }
        cursor.resume_at(rest);
        Ok(members.len())
    }

    /// Reads a key, and returns its member's index. If the plan lacks it, this reads the value too.
    #[inline(always)]
    fn find_member(&mut self, object: &Object, cursor: &mut Cursor<'a>) -> Result<Option<usize>, JsonError> {
        cursor.peek();
        let guess = object.by_guess.guess(cursor.rest());
        match object.members.get(guess) {
            Some((key, _)) if cursor.eat_key(key) => Ok(Some(guess)),
            _ => self.look_up_member(object, cursor),
        }
    }

    #[inline(never)]
    fn look_up_member(&mut self, object: &Object, cursor: &mut Cursor<'a>) -> Result<Option<usize>, JsonError> {
        let key = cursor.key()?;
        let found = object.index_of(key.decoded_in(&mut self.buffer));
        if found.is_none() {
            let value = cursor.value()?;
            if self.row.charge(size_of::<Member>()) {
                self.undeclared.push((key, value));
            }
        }
        Ok(found)
    }

    /// A user can deselect only top-level fields, so an undeclared one further in is kept.
    #[cold]
    fn note_undeclared(&mut self, object: &Object, first: usize) {
        for (key, value) in self.undeclared.drain(first..) {
            self.row.note_undeclared(object.field, key.decoded(), value.compact());
        }
    }

    /// Writes the next value into a field.
    #[inline(always)]
    pub fn value(&mut self, node: &Node, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        cursor.peek();
        match node.fast_path.write(cursor.rest(), &mut self.row.columns) {
            Some(rest) => cursor.resume_at(rest),
            None => self.any_value(node, cursor)?,
        }
        Ok(())
    }

    /// The general path, for whatever has no fast path.
    #[inline(never)]
    fn any_value(&mut self, node: &Node, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        match (&node.kind, cursor.peek()) {
            (Kind::Scalar(Scalar::String), b'"') => {
                let start = cursor.position();
                if !layout::string_with(PRESENT, &mut self.row.columns, |out| cursor.decode_string(out))? {
                    self.row.note_truncated(node, Loss::LoneSurrogate, cursor.span_from(start).compact());
                }
                Ok(())
            }
            (Kind::Scalar(scalar), _) => self.any_scalar(node, *scalar, cursor),
            (Kind::CsvCell(delimiter), _) => self.any_cell(node, delimiter, cursor),
            (Kind::Object(object), b'{') => {
                self.row.columns.push(PRESENT);
                self.object(object, cursor)
            }
            (Kind::Array { items, item_cells }, b'[') => self.array(PRESENT, items, *item_cells, cursor),
            (Kind::Watched(member, node), _) => self.watched_value(*member, node, cursor),
            (Kind::Union(options), first) if first != b'n' => self.union(node, options, cursor),
            (Kind::Null | Kind::Object(_) | Kind::Array { .. } | Kind::Union(_), _) => self.mismatch(node, cursor),
        }
    }

    /// Null, or a value of another kind than its field's.
    #[inline(never)]
    fn mismatch(&mut self, node: &Node, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        match cursor.value()? {
            value if value.is_null() => self.row.null(node),
            value => self.row.invalid(node, Invalid::Unreadable, value.compact()),
        }
        Ok(())
    }

    #[inline(never)]
    fn any_cell(&mut self, node: &Node, delimiter: &[u8], cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let start = cursor.position();
        if !csv::write_cell(delimiter, &cursor.token()?, &mut self.buffer, &mut self.row.columns) {
            self.row.note_truncated(node, Loss::LoneSurrogate, cursor.span_from(start).compact());
        }
        Ok(())
    }

    #[inline(never)]
    fn any_scalar(&mut self, node: &Node, scalar: Scalar, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let start = cursor.position();
        let token = cursor.token()?;
        self.scalar(node, scalar, PRESENT, &token, || cursor.span_from(start));
        Ok(())
    }

    #[inline(never)]
    fn watched_value(&mut self, member: usize, node: &Node, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let start = cursor.position();
        self.value(node, cursor)?;
        self.watched.push((member, cursor.span_from(start)));
        Ok(())
    }

    #[inline(never)]
    fn array(&mut self, branch: u8, items: &Node, item_cells: u32, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let array = self.row.begin_array(branch);
        let mut more = cursor.enter(b']')?;
        while more {
            if self.row.begin_item(item_cells, cursor.position() - self.record_start + self.other_bytes) {
                self.value(items, cursor)?;
            } else {
                // The row will be refused, but the line must still be checked to its end.
                cursor.value()?;
            }
            more = cursor.more(b']')?;
        }
        self.row.end_array(array);
        Ok(())
    }

    #[inline(never)]
    fn union(&mut self, node: &Node, options: &[Node], cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        for (index, option) in options.iter().enumerate() {
            match (&option.kind, cursor.peek()) {
                (Kind::Object(object), b'{') => {
                    self.row.columns.push(layout::branch(index));
                    return self.object(object, cursor);
                }
                (Kind::Array { items, item_cells }, b'[') => {
                    return self.array(layout::branch(index), items, *item_cells, cursor);
                }
                _ => {}
            }
        }
        let start = cursor.position();
        let token = cursor.token()?;
        let value = cursor.span_from(start);
        let candidates = options.iter().enumerate().filter_map(|(index, option)| {
            let Kind::Scalar(scalar) = option.kind else { return None };
            Some((coerce::suitability(scalar, &token)?, index, scalar))
        });
        match candidates.min_by_key(|(suitability, ..)| *suitability) {
            Some((_, index, scalar)) => self.scalar(node, scalar, layout::branch(index), &token, || value),
            None => self.row.invalid(node, Invalid::Unreadable, value.compact()),
        }
        Ok(())
    }

    /// `json` gives the token's text.
    #[inline(always)]
    fn scalar(&mut self, node: &Node, scalar: Scalar, branch: u8, token: &Token, json: impl Fn() -> Span<'a>) {
        if matches!(token, Token::Null) {
            return self.row.null(node);
        }
        let out = &mut self.row.columns;
        let long = |coerced: Coerced<i64>| {
            layout::long(branch, coerced.value, out);
            coerced.is_exact
        };
        let is_exact = match scalar {
            Scalar::Integer => coerce::integer(token).map(Coerced::exact).map(long),
            Scalar::Date => coerce::date(token).map(long),
            Scalar::Time { zoned } => coerce::time(token, zoned).map(long),
            Scalar::Timestamp { zoned } => coerce::timestamp(token, zoned).map(long),
            Scalar::LocalTimestamp => coerce::timestamp(token, false).map(long),
            Scalar::Boolean => coerce::boolean(token).map(|value| layout::boolean(branch, value, out)).map(|()| true),
            Scalar::Double => coerce::double(token).map(|Coerced { value, is_exact }| {
                layout::double(branch, value, out);
                is_exact
            }),
            Scalar::Decimal(ty) => coerce::decimal(token, ty).map(|Coerced { value, is_exact }| {
                layout::decimal(branch, value, out);
                is_exact
            }),
            Scalar::String | Scalar::SchemalessObject | Scalar::SchemalessArray => {
                let (text, is_exact) = match token {
                    Token::String(text) => text.checked_in(&mut self.buffer),
                    _ => (json().compact_in(&mut self.buffer), true),
                };
                layout::string(branch, text, out);
                if !is_exact {
                    self.row.note_truncated(node, Loss::LoneSurrogate, json().compact());
                }
                return;
            }
        };
        match is_exact {
            Ok(true) => {}
            Ok(false) => self.row.note_truncated(node, Loss::Precision, json().compact()),
            Err(why) => self.row.invalid(node, why, json().compact()),
        }
    }

    /// Writes a whole record's JSON text as the row's only column.
    pub fn whole_record(&mut self, record: Span) {
        layout::string(PRESENT, record.compact_in(&mut self.buffer), &mut self.row.columns);
    }
}
