//! Walks a record against its plan, once, and writes its columns in the plan's order.

use super::avro::{PRESENT, write_bytes, write_bytes_with, write_long};
use super::csv;
use super::plan::{Kind, Node, Object};
use crate::bytes::append_prefix;
use crate::json::{Cursor, JsonError, KeyPattern, Member, Span, Token};
use crate::schema::Scalar;
use crate::schema::scalar::{self, Invalid};

#[derive(Default)]
pub struct Walker<'a> {
    pub out: Vec<u8>,
    pub nulled: Vec<Nulled<'a>>,
    pub undeclared: Vec<(u32, Member<'a>)>,
    /// By the place of the top-level member.
    pub watched: Vec<(usize, Span<'a>)>,
    /// From the first repeated key on, each member is a run of its own; the object that shows it is walked again.
    met_repeat: bool,
    /// The runs that were written so far, of every object that is being walked.
    written: Vec<Run>,
    /// The place in each array that is being walked.
    indices: Vec<usize>,
    buffer: Vec<u8>,
    /// For putting runs in order: the members at which they start, and where in `written` each one is.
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

/// Members that came one after the other, in the plan's order.
#[derive(Clone, Copy)]
struct Run {
    member: u32,
    next_member: u32,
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

    pub fn object(&mut self, object: &Object, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let (first, out_start, nulled_start) = (self.written.len(), self.out.len(), self.nulled.len());
        let (opening, undeclared_start, met_repeat) = (cursor.position(), self.undeclared.len(), self.met_repeat);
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
                    object.write_absent(next, member, &mut self.out);
                }
            }
            let (start, last) = (self.out.len(), if met_repeat { member + 1 } else { object.members.len() });
            next = last - self.run(&object.members[member..last], cursor)?;
            more = cursor.more(b'}')?;
            if more || !in_order {
                let (member, next_member, nulled_end) = (member as u32, next as u32, self.nulled.len() as u32);
                self.written.push(Run { member, next_member, nulled_end, start, end: self.out.len() });
            }
        }
        if !in_order {
            let is_ordered = self.put_in_order(object, first, out_start, nulled_start, &mut next);
            if !is_ordered && !met_repeat {
                self.met_repeat = true;
                self.written.truncate(first);
                self.out.truncate(out_start);
                self.nulled.truncate(nulled_start);
                self.undeclared.truncate(undeclared_start);
                cursor.rewind(opening);
                return self.object(object, cursor);
            }
        }
        if next < object.members.len() {
            object.write_absent(next, object.members.len(), &mut self.out);
        }
        self.written.truncate(first);
        Ok(())
    }

    /// Writes the first member, whose key was read, and those that follow it in order. Returns how many are left.
    #[inline(always)]
    fn run(&mut self, mut members: &[(KeyPattern, Node)], cursor: &mut Cursor<'a>) -> Result<usize, JsonError> {
        cursor.peek();
        let mut rest = cursor.rest();
        while let [(_, node), later @ ..] = members {
            rest = match node.usual.write(rest, &mut self.out) {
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

    /// Reads a key, and returns its member's place. If it has none, this reads the value too.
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
        let found = object.by_name.get(key.decoded_in(&mut self.buffer)).copied();
        if found.is_none() {
            self.undeclared.push((object.field, (key, cursor.value()?)));
        }
        Ok(found)
    }

    /// Rewrites an object's runs in the plan's order, and sets `next` to the member after them. Returns whether no key is
    /// repeated. If one is, its last value counts, provided that each run is one member.
    #[inline(never)]
    fn put_in_order(
        &mut self,
        object: &Object,
        first: usize,
        out_start: usize,
        nulled_start: usize,
        next: &mut usize,
    ) -> bool {
        let words = object.members.len().div_ceil(64);
        if self.present.len() < words {
            self.present.resize(words, 0);
            self.places.resize(words * 64, 0);
        }
        let written = &self.written[first..];
        for (place, Run { member, .. }) in written.iter().enumerate() {
            self.present[*member as usize / 64] |= 1 << (member % 64);
            self.places[*member as usize] = place;
        }
        self.buffer.clear();
        if out_start == 0 {
            std::mem::swap(&mut self.out, &mut self.buffer);
        } else {
            self.buffer.extend_from_slice(&self.out[out_start..]);
            self.out.truncate(out_start);
        }
        self.buffer.extend_from_slice(&[0; 32]);
        let (nulled_end, mut apart) = (self.nulled.len(), 0);
        *next = 0;
        for (word, bits) in self.present[..words].iter_mut().enumerate() {
            let mut bits = std::mem::take(bits);
            while bits != 0 {
                let member = word * 64 + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                apart += usize::from(member >= *next);
                if member > *next {
                    object.write_absent(*next, member, &mut self.out);
                }
                let place = self.places[member];
                let Run { start, end, nulled_end: to, next_member, .. } = written[place];
                append_prefix(&mut self.out, &self.buffer[start - out_start..], end - start);
                if nulled_end > nulled_start {
                    let from = written[..place].last().map_or(nulled_start, |before| before.nulled_end as usize);
                    self.nulled.extend_from_within(from..to as usize);
                }
                *next = next_member as usize;
            }
        }
        if nulled_end > nulled_start {
            self.nulled.drain(nulled_start..nulled_end);
        }
        apart == written.len()
    }

    #[inline(always)]
    fn value(&mut self, node: &Node, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        cursor.peek();
        match node.usual.write(cursor.rest(), &mut self.out) {
            Some(rest) => cursor.resume_at(rest),
            None => self.any_value(node, cursor)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn any_value(&mut self, node: &Node, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let first = cursor.peek();
        match (&node.kind, first) {
            (Kind::Scalar(Scalar::String), b'"') => {
                self.out.push(PRESENT);
                write_bytes_with(&mut self.out, |out| cursor.decode_string(out))?;
            }
            (Kind::Scalar(scalar), _) => self.any_scalar(node, *scalar, cursor)?,
            (Kind::Cell(delimiter), _) => self.any_cell(delimiter, cursor)?,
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
            _ => self.misfit(node, cursor)?,
        }
        Ok(())
    }

    /// Null, or a value of another kind than its field's.
    #[inline(never)]
    fn misfit(&mut self, node: &Node, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        match cursor.value()? {
            value if value.is_null() => self.null(node),
            value => self.null_invalid(node, Invalid::Unreadable, value),
        }
        Ok(())
    }

    #[inline(never)]
    fn any_cell(&mut self, delimiter: &[u8], cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        cursor.token().map(|token| csv::write_cell(delimiter, &token, &mut self.buffer, &mut self.out))
    }

    #[inline(never)]
    fn any_scalar(&mut self, node: &Node, scalar: Scalar, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let start = cursor.position();
        let token = cursor.token()?;
        if let Err(why) = self.scalar(scalar, PRESENT, &token, || cursor.span_from(start)) {
            self.null_invalid(node, why, cursor.span_from(start));
        }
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
    fn array(&mut self, items: &Node, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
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

    #[inline(never)]
    fn union(&mut self, node: &Node, options: &[Node], cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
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
                    Token::String(text) => {
                        self.out.push(branch);
                        write_bytes(text.decoded_in(&mut self.buffer), &mut self.out);
                    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::plan::Plan;
    use crate::schema::{Property, Type};

    #[test]
    fn keys_in_any_order_give_the_row_of_their_last_values_in_order() {
        let name = |member: usize| format!("{}{member}", "k".repeat(member * 5));
        let object =
            |ty: Type| (0..8).map(|member| Property { name: name(member), ty: ty.clone() }).collect::<Vec<_>>();
        let plan = Plan::typed(&object(Type::Object(object(Type::Scalar(Scalar::Integer)))));
        let row = |text: &str| {
            let (mut walker, text) = (Walker::default(), format!("{text}{:100}", ""));
            walker.object(&plan.root, &mut Cursor::new(text.as_bytes())).unwrap();
            (walker.out, walker.nulled.iter().map(|nulled| nulled.field).collect::<Vec<_>>())
        };
        // An object with runs of keys that may overlap, and the same one in order.
        let spellings = |rng: &mut fastrand::Rng, value: &dyn Fn(&mut fastrand::Rng) -> [String; 2]| {
            let (mut given, mut ordered) = (Vec::new(), std::collections::BTreeMap::new());
            for _ in 0..rng.u8(..4) {
                let first = rng.usize(..9);
                for member in first..first + rng.usize(1..4) {
                    let [as_given, in_order] = value(rng).map(|value| format!(r#""{}":{value}"#, name(member)));
                    given.push(as_given);
                    ordered.insert(member, in_order);
                }
            }
            [given, ordered.into_values().collect()].map(|members| format!("{{{}}}", members.join(",")))
        };
        let scalar = |rng: &mut fastrand::Rng| {
            let value = if rng.u8(..5) == 0 { "true".into() } else { rng.u32(..).to_string() };
            [value.clone(), value]
        };
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3_000 {
            let [given, ordered] = spellings(&mut rng, &|rng| spellings(rng, &scalar));
            assert_eq!(row(&given), row(&ordered), "{given}");
        }
    }
}
