//! Python prints NaN and the infinities as bare words, which are not JSON:
//! <https://docs.python.org/3/library/json.html#infinite-and-nan-number-values>.

use super::cursor::Cursor;

const WORDS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

/// The same lines with each bare word as a string, or `None` if they hold none.
///
/// This is a pass of its own, for text that the cursor has refused, so that valid JSON pays nothing for it.
pub fn quote_non_finite(lines: &[u8]) -> Option<Vec<u8>> {
    let (mut quoted, mut copied, mut at) = (Vec::new(), 0, 0);
    while let Some(found) = memchr::memchr3(b'"', b'N', b'I', &lines[at..]) {
        at += found;
        if lines[at] == b'"' {
            let mut cursor = Cursor::new(&lines[at..]);
            let Ok(_) = cursor.string() else { break };
            at += cursor.position();
            continue;
        }
        let start = at - usize::from(lines[..at].ends_with(b"-"));
        at += 1;
        let Some(word) = WORDS.into_iter().find(|word| lines[start..].starts_with(word)) else { continue };
        at = start + word.len();
        // A word where a key belongs stays an error.
        if !lines[at..].trim_ascii_start().starts_with(b":") {
            quoted.reserve(lines.len() - copied + 2);
            [&lines[copied..start], b"\"", word, b"\""].iter().for_each(|part| quoted.extend_from_slice(part));
            copied = at;
        }
    }
    (copied > 0).then(|| {
        quoted.extend_from_slice(&lines[copied..]);
        quoted
    })
}
