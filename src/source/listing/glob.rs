//! Globs as GCS reads them in `matchGlob`, where `**` crosses folders even inside a name.

use regex::{Regex, escape};

/// The text that every match starts with.
pub fn prefix(glob: &str) -> &str {
    &glob[..glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len())]
}

/// `None` if a bracket or brace is left open, or a range runs backwards.
pub fn compile(glob: &str) -> Option<Regex> {
    let (mut pattern, mut chars, mut depth) = (String::from("(?s)^"), glob.chars().peekable(), 0);
    while let Some(c) = chars.next() {
        match c {
            '*' if chars.next_if_eq(&'*').is_none() => pattern += "[^/]*",
            '*' if chars.next_if_eq(&'/').is_some() => pattern += "(?:.*/)?",
            '*' => pattern += ".*",
            '?' => pattern += "[^/]",
            '[' => {
                pattern += if chars.next_if(|c| matches!(c, '!' | '^')).is_some() { "[^/" } else { "[" };
                let mut member = chars.next()?;
                loop {
                    pattern += &literal(if member == '\\' { chars.next()? } else { member });
                    member = chars.next()?;
                    if member == '-' && chars.peek() != Some(&']') {
                        pattern.push('-');
                        member = chars.next()?;
                    } else if member == ']' {
                        break pattern.push(']');
                    }
                }
            }
            '{' => (pattern, depth) = (pattern + "(?:", depth + 1),
            ',' if depth > 0 => pattern += "|",
            '}' if depth > 0 => (pattern, depth) = (pattern + ")", depth - 1),
            '\\' => pattern += &literal(chars.next()?),
            c => pattern += &literal(c),
        }
    }
    Regex::new(&(pattern + "$")).ok()
}

fn literal(c: char) -> String {
    escape(c.encode_utf8(&mut [0; 4]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_as_in_gcs() {
        for (glob, matching, others) in [
            ("*.csv", &["a.csv", ".csv"][..], &["a/b.csv", "axcsv", "a.csv.gz"][..]),
            ("a**z", &["az", "a/b/z"], &["a/zb"]),
            ("in/**/a", &["in/a", "in/b/c/a"], &["in/ba", "ina"]),
            ("?[a-c][!a-c]", &["éad"], &["/ad", "xdd", "xaa", "xa/"]),
            ("{x,y*}/{a,{b,c}}", &["x/a", "yy/c"], &["xx/a", "x/d"]),
            ("[]a-]", &["]", "a", "-"], &["b"]),
            (r"a+(b)|$\*,}", &["a+(b)|$*,}"], &["aab", "a+(b)|$x,}"]),
        ] {
            let compiled = compile(glob).unwrap();
            assert!(matching.iter().all(|name| compiled.is_match(name) && name.starts_with(prefix(glob))), "{glob}");
            assert!(!others.iter().any(|name| compiled.is_match(name)), "{glob}");
        }
    }

    #[test]
    fn an_unfinished_glob_is_refused() {
        assert!(["a[b", "{a,b", "[z-a]", "a\\"].into_iter().all(|glob| compile(glob).is_none()));
    }
}
