//! Finds a value in a record by its key, or by a path of keys.

use super::cursor::{Cursor, Member, Span};

/// Of a repeated key, the last value counts.
pub fn last_value<'a: 'b, 'b>(
    mut members: impl DoubleEndedIterator<Item = &'b Member<'a>>,
    name: &str,
) -> Option<Span<'a>> {
    members.rfind(|(key, _)| *key.decoded() == *name.as_bytes()).map(|(_, value)| *value)
}

/// The keys that a path with dots may start with, longest first: `a.b.c`, `a.b` and `a`. A key may itself hold dots.
pub fn path_heads(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.rmatch_indices('.').map(|(dot, _)| &path[..dot]))
}

/// The value at a path with dots. `member` gives the value of a key in the outermost object.
pub fn value_at_path<'a>(path: &str, member: &dyn Fn(&str) -> Option<Span<'a>>) -> Option<Span<'a>> {
    member(path).or_else(|| {
        path_heads(path).skip(1).find_map(|head| {
            let object = member(head).filter(|value| value.bytes.starts_with(b"{"))?;
            let mut members = Vec::new();
            Cursor::new(object.bytes).members(&mut members).ok()?;
            value_at_path(&path[head.len() + 1..], &|key| last_value(members.iter(), key))
        })
    })
}
