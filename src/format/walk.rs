//! Walks a record against its plan, once, and writes its columns in the plan's order.

use super::avro::{write_bytes, write_long};
use super::csv;
use super::plan::{Kind, Node, Object};
use crate::json::{Cursor, Fault, Member, Span, Text, Token, append_prefix};
use crate::schema::Scalar;
use crate::schema::scalar::{self, Invalid};

/// Branch 1 of an Avro union of null and one type.
const PRESENT: u8 = 1 << 1;

#[derive(Default)]
pub struct Walker<'a> {
    pub out: Vec<u8>,
    pub nulled: Vec<Nulled<'a>>,
    pub undeclared: Vec<(u32, Member<'a>)>,
    /// By the place of the top-level member.
    pub watched: Vec<(usize, Span<'a>)>,
    /// Until keys come out of order, nothing is noted in `written`; the object that shows it is walked again.
    met_disorder: bool,
    /// The members that were written so far, of every object that is being walked.
    written: Vec<Written>,
    /// The place in each array that is being walked.
    indices: Vec<usize>,
    buffer: Vec<u8>,
    /// For putting members in order: which are present, and where in `written` each one is.
    present: Vec<u64>,
    places: Vec<usize>,
}

/// A value that its column cannot hold.
#[derive(Clone)]
pub struct Nulled<'a> {
    pub field: u32,
    pub indices: Vec<usize>,
    pub why: Invalid,
    pub value: Span<'a>,
}

#[derive(Clone, Copy)]
struct Written {
    member: u32,
    /// The length of `nulled` after it.
    nulled_end: u32,
    start: usize,
    end: usize,
}

impl<'a> Walker<'a> {
    #[inline]
    pub fn clear(&mut self) {
        self.out.clear();
        self.nulled.clear();
        self.undeclared.clear();
        self.watched.clear();
    }

    pub fn object(&mut self, object: &Object, cursor: &mut Cursor<'a>) -> Result<(), Fault> {
        let (first, out_start, nulled_start) = (self.written.len(), self.out.len(), self.nulled.len());
        let (opening, undeclared_start, notes_places) = (cursor.clone(), self.undeclared.len(), self.met_disorder);
        let (mut next, mut in_order) = (0, true);
        let mut more = cursor.enter(b'}')?;
        let mut key_was_next = false;
        while more {
            let mut member = next;
            if !key_was_next && !object.members.get(next).is_some_and(|(key, _)| cursor.eat_key(key)) {
                let key = cursor.key()?;
                let Some(&found) = object.by_name.get(key.decoded_in(&mut self.buffer)) else {
                    self.undeclared.push((object.field, (key, cursor.value()?)));
                    more = cursor.more(b'}')?;
                    continue;
                };
                member = found;
                in_order &= member >= next;
                if in_order {
                    object.write_absent(next, member, &mut self.out);
                } else if !notes_places {
                    (*cursor, self.met_disorder) = (opening, true);
                    self.out.truncate(out_start);
                    self.nulled.truncate(nulled_start);
                    self.undeclared.truncate(undeclared_start);
                    return self.object(object, cursor);
                }
            }
            let start = self.out.len();
            self.value(&object.members[member].1, cursor)?;
            if notes_places {
                self.written.push(Written {
                    member: member as u32,
                    nulled_end: self.nulled.len() as u32,
                    start,
                    end: self.out.len(),
                });
            }
            next = member + 1;
            key_was_next = object.members.get(next).is_some_and(|(key, _)| cursor.eat_comma_and_key(key));
            more = key_was_next || cursor.more(b'}')?;
        }
        if !in_order {
            next = self.put_in_order(object, first, out_start, nulled_start);
        }
        if next < object.members.len() {
            object.write_absent(next, object.members.len(), &mut self.out);
        }
        self.written.truncate(first);
        Ok(())
    }

    /// Rewrites an object's members in the plan's order; of a repeated key, the last value counts.
    /// Returns the member after the last one present.
    fn put_in_order(&mut self, object: &Object, first: usize, out_start: usize, nulled_start: usize) -> usize {
        let words = object.members.len().div_ceil(64);
        if self.present.len() < words {
            self.present.resize(words, 0);
            self.places.resize(words * 64, 0);
        }
        let written = &self.written[first..];
        for (place, Written { member, .. }) in written.iter().enumerate() {
            self.present[*member as usize / 64] |= 1 << (member % 64);
            self.places[*member as usize] = place;
        }
        self.buffer.clear();
        self.buffer.extend_from_slice(&self.out[out_start..]);
        self.buffer.extend_from_slice(&[0; 32]);
        self.out.truncate(out_start);
        let nulled_end = self.nulled.len();
        let mut next = 0;
        for (word, bits) in self.present[..words].iter_mut().enumerate() {
            while *bits != 0 {
                let member = word * 64 + bits.trailing_zeros() as usize;
                *bits &= *bits - 1;
                if member > next {
                    object.write_absent(next, member, &mut self.out);
                }
                let place = self.places[member];
                let Written { start, end, nulled_end: to, .. } = written[place];
                append_prefix(&mut self.out, &self.buffer[start - out_start..], end - start);
                if nulled_end > nulled_start {
                    let from = written[..place].last().map_or(nulled_start, |before| before.nulled_end as usize);
                    self.nulled.extend_from_within(from..to as usize);
                }
                next = member + 1;
            }
        }
        self.nulled.drain(nulled_start..nulled_end);
        next
    }

    #[inline(always)]
    fn value(&mut self, node: &Node, cursor: &mut Cursor<'a>) -> Result<(), Fault> {
        let first = cursor.peek();
        let start = cursor.position();
        match (&node.kind, first) {
            // The usual pairs have arms of their own, in which the compiler reduces the coercion to that one case.
            (Kind::Scalar(Scalar::String), b'"') => self.string(PRESENT, cursor.string()?),
            (Kind::Scalar(Scalar::Integer), b'-' | b'0'..=b'9') => {
                self.coerce(node, Scalar::Integer, Token::Number(cursor.number()?), cursor, start);
            }
            (Kind::Scalar(Scalar::Number), b'-' | b'0'..=b'9') => {
                self.coerce(node, Scalar::Number, Token::Number(cursor.number()?), cursor, start);
            }
            (Kind::Scalar(Scalar::Date), b'"') => {
                self.coerce(node, Scalar::Date, Token::String(cursor.string()?), cursor, start)
            }
            (&Kind::Scalar(Scalar::Timestamp { zoned }), b'"') => {
                self.coerce(node, Scalar::Timestamp { zoned }, Token::String(cursor.string()?), cursor, start);
            }
            (Kind::Scalar(Scalar::Boolean), b't' | b'f') => {
                self.coerce(node, Scalar::Boolean, Token::Bool(cursor.boolean()?), cursor, start)
            }
            (Kind::Scalar(_), b'n') if cursor.eat(b"null") => self.out.push(0),
            (Kind::Scalar(scalar), _) => self.unusual_scalar(node, *scalar, cursor)?,
            (Kind::Cell(delimiter), b'"') => self.cell(delimiter, Token::String(cursor.string()?)),
            (Kind::Cell(delimiter), b'-' | b'0'..=b'9') => self.cell(delimiter, Token::Number(cursor.number()?)),
            (Kind::Cell(delimiter), _) => self.cell(delimiter, cursor.token()?),
            (Kind::Object(object), b'{') => {
                self.out.push(PRESENT);
                self.object(object, cursor)?;
            }
            (Kind::Array(items), b'[') => {
                self.out.push(PRESENT);
                self.array(items, cursor)?;
            }
            (Kind::Watched(member, node), _) => self.watched_value(*member, node, cursor)?,
            (Kind::Union(options), _) if first != b'n' => self.union(node, options, cursor)?,
            _ => match cursor.value()? {
                value if value.is_null() => self.null(node),
                value => self.null_invalid(node, Invalid::Unreadable, value),
            },
        }
        Ok(())
    }

    #[inline(always)]
    fn cell(&mut self, delimiter: &[u8], token: Token) {
        csv::write_cell(delimiter, &token, &mut self.buffer, &mut self.out);
    }

    #[inline(never)]
    fn unusual_scalar(&mut self, node: &Node, scalar: Scalar, cursor: &mut Cursor<'a>) -> Result<(), Fault> {
        let start = cursor.position();
        cursor.token().map(|token| self.coerce(node, scalar, token, cursor, start))
    }

    /// The token is what the cursor has read since `start`.
    #[inline(always)]
    fn coerce(&mut self, node: &Node, scalar: Scalar, token: Token, cursor: &Cursor<'a>, start: usize) {
        if let Err(why) = self.scalar(scalar, PRESENT, &token, || cursor.span_from(start)) {
            self.null_invalid(node, why, cursor.span_from(start));
        }
    }

    #[inline(never)]
    fn watched_value(&mut self, member: usize, node: &Node, cursor: &mut Cursor<'a>) -> Result<(), Fault> {
        let start = cursor.position();
        self.value(node, cursor)?;
        self.watched.push((member, cursor.span_from(start)));
        Ok(())
    }

    fn array(&mut self, items: &Node, cursor: &mut Cursor<'a>) -> Result<(), Fault> {
        if cursor.enter(b']')? {
            // The count goes first, and nearly always takes one byte.
            let count_at = self.out.len();
            self.out.push(0);
            let level = self.indices.len();
            self.indices.push(0);
            loop {
                self.value(items, cursor)?;
                self.indices[level] += 1;
                if !cursor.more(b']')? {
                    break;
                }
            }
            match self.indices.remove(level) {
                count @ ..64 => self.out[count_at] = (count as u8) << 1,
                count => {
                    self.buffer.clear();
                    write_long(count as i64, &mut self.buffer);
                    self.out.splice(count_at..=count_at, self.buffer.iter().copied());
                }
            }
        }
        self.out.push(0);
        Ok(())
    }

    fn union(&mut self, node: &Node, options: &[Node], cursor: &mut Cursor<'a>) -> Result<(), Fault> {
        let branch = |option: usize| (option as u8 + 1) << 1;
        for (index, option) in options.iter().enumerate() {
            match (&option.kind, cursor.peek()) {
                (Kind::Object(object), b'{') => {
                    self.out.push(branch(index));
                    return self.object(object, cursor);
                }
                (Kind::Array(items), b'[') => {
                    self.out.push(branch(index));
                    return self.array(items, cursor);
                }
                _ => {}
            }
        }
        let start = cursor.position();
        let token = cursor.token()?;
        let value = cursor.span_from(start);
        let candidates = options.iter().enumerate().filter_map(|(index, option)| match option.kind {
            Kind::Scalar(scalar) => Some((scalar::suitability(scalar, &token)?, index, scalar)),
            _ => None,
        });
        let written = match candidates.min_by_key(|(suitability, ..)| *suitability) {
            Some((_, index, scalar)) => self.scalar(scalar, branch(index), &token, || value),
            None => Err(Invalid::Unreadable),
        };
        written.unwrap_or_else(|why| self.null_invalid(node, why, value));
        Ok(())
    }

    /// Writes the union branch and the value, or nothing.
    #[inline(always)]
    fn scalar(
        &mut self,
        scalar: Scalar,
        branch: u8,
        token: &Token,
        json: impl FnOnce() -> Span<'a>,
    ) -> Result<(), Invalid> {
        let long = match (scalar, token) {
            (_, Token::Null) => {
                self.out.push(0);
                return Ok(());
            }
            (Scalar::String | Scalar::LooseObject | Scalar::LooseArray, _) => {
                match token {
                    Token::String(text) => self.string(branch, *text),
                    _ => self.write_json(branch, json()),
                }
                return Ok(());
            }
            (Scalar::Boolean, _) => {
                self.out.extend_from_slice(&[branch, scalar::boolean(token)?.into()]);
                return Ok(());
            }
            (Scalar::Number, _) => {
                let mut bytes = [branch; 9];
                bytes[1..].copy_from_slice(&scalar::number(token)?.to_le_bytes());
                self.out.extend_from_slice(&bytes);
                return Ok(());
            }
            (Scalar::Integer, _) => scalar::integer(token)?,
            (Scalar::Date, _) => scalar::date(token)?,
            (Scalar::Time { zoned }, _) => scalar::time(token, zoned)?,
            (Scalar::Timestamp { zoned }, _) => scalar::timestamp(token, zoned)?,
        };
        self.out.push(branch);
        write_long(long, &mut self.out);
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self, branch: u8, text: Text) {
        match text.raw().len() {
            len @ ..64 if !text.escaped => {
                self.out.extend_from_slice(&[branch, (len as u8) << 1]);
                text.append_raw(&mut self.out);
            }
            _ => {
                self.out.push(branch);
                write_bytes(text.decoded_in(&mut self.buffer), &mut self.out);
            }
        }
    }

    /// Writes a value's JSON text as a nullable string.
    pub fn json_text(&mut self, value: Span) {
        self.write_json(PRESENT, value);
    }

    fn write_json(&mut self, branch: u8, value: Span) {
        self.out.push(branch);
        write_bytes(value.compact_in(&mut self.buffer), &mut self.out);
    }

    fn null(&mut self, node: &Node) {
        if !matches!(node.kind, Kind::Null) {
            self.out.push(0);
        }
    }

    #[cold]
    fn null_invalid(&mut self, node: &Node, why: Invalid, value: Span<'a>) {
        self.null(node);
        self.nulled.push(Nulled { field: node.field, indices: self.indices.clone(), why, value });
    }
}
