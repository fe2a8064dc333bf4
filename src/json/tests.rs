use serde_json::{Value, json};

use super::*;

fn accepts(text: &[u8]) -> bool {
    // Values are read in another way where much input follows them.
    let [alone, followed] = [text, &[text, &[0; 100]].concat()].map(|bytes| {
        let mut cursor = Cursor::new(bytes);
        cursor.value().is_ok() && cursor.peek() == 0 && cursor.position() == text.len()
    });
    assert_eq!(alone, followed, "{}", text.escape_ascii());
    alone
}

fn random_text(rng: &mut fastrand::Rng) -> String {
    (0..rng.usize(..50))
        .map(|_| rng.choice(['a', ' ', '"', '\\', '\n', '\u{1}', 'é', '東', '🙂', '/']).unwrap())
        .collect()
}

fn random_value(rng: &mut fastrand::Rng, depth: u32) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => json!(rng.bool()),
        2 => json!(rng.i64(..) >> rng.u8(..64)),
        3 => json!((rng.f64() - 0.5) * 10f64.powi(rng.i32(-30..30))),
        4 => json!(random_text(rng)),
        5 => (0..rng.u8(..4)).map(|_| random_value(rng, depth - 1)).collect(),
        _ => Value::Object((0..rng.u8(..4)).map(|_| (random_text(rng), random_value(rng, depth - 1))).collect()),
    }
}

#[test]
fn accepts_exactly_what_serde_json_accepts() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text = random_value(&mut rng, 3).to_string();
        let mut text =
            if rng.bool() { text.replace(['é', '東', '🙂', '/'], "\\u00E9\\u6f71") } else { text }.into_bytes();
        for _ in 0..rng.u8(..3) {
            let at = rng.usize(..=text.len());
            let noise = *rng.choice(b"{}[]\",:\\ \t0-+.eEun\x00\x1f").unwrap();
            text.splice(at..(at + rng.usize(..2)).min(text.len()), rng.bool().then_some(noise));
        }
        if let Ok(text) = str::from_utf8(&text) {
            assert_eq!(accepts(text.as_bytes()), serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(), "{text}");
        }
    }
}

#[test]
fn an_object_is_judged_alike_after_one_that_began_like_it() {
    let mut rng = fastrand::Rng::with_seed(6);
    for _ in 0..10_000 {
        let member = |_| format!(r#","{}":1"#, "k".repeat(rng.usize(..40)));
        let mut text = format!(r#"{{"id":0{}}}"#, (0..3).map(member).collect::<String>()).into_bytes();
        assert!(accepts(&text));
        let at = rng.usize(7..text.len());
        text[at] = *rng.choice(b"\":,\\k\x1f").unwrap();
        assert_eq!(accepts(&text), serde_json::from_slice::<Value>(&text).is_ok(), "{}", text.escape_ascii());
    }
}

#[test]
fn compacting_removes_only_blanks_between_tokens() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..2_000 {
        let value = random_value(&mut rng, 3);
        let pretty = format!("{value:#}").replace('\n', "\t\r");
        let mut compact = Vec::new();
        Cursor::new(pretty.as_bytes()).value().unwrap().write_compact(&mut compact);
        assert_eq!(compact, value.to_string().as_bytes());
    }
}

#[test]
fn strings_decode_to_what_was_encoded() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..2_000 {
        let text = random_text(&mut rng);
        let all_escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
        for written in [json!(text).to_string(), format!("\"{all_escaped}\"")] {
            assert_eq!(Cursor::new(written.as_bytes()).string().unwrap().to_text(), text);
        }
    }
}

#[test]
fn decoding_a_string_checks_it_as_reading_does() {
    let mut rng = fastrand::Rng::with_seed(5);
    let pieces = ["plain text of some length ", " ", r"\n", r"\u0436", r"\u6F71", r"\u0041", r"\ud83d\ude42", "é"];
    for _ in 0..10_000 {
        let mut text: Vec<u8> = (0..rng.u8(..40)).flat_map(|_| rng.choice(pieces).unwrap().bytes()).collect();
        text.insert(rng.usize(..=text.len()), *rng.choice(b"a\\u\"\x1f").unwrap());
        let text = [b"\"", &text[..], b"\""].concat();
        let (mut reading, mut decoding, mut decoded) = (Cursor::new(&text), Cursor::new(&text), Vec::new());
        let end = reading.string().map(|_| reading.position());
        assert_eq!(decoding.decode_string(&mut decoded).map(|_| decoding.position()), end, "{}", text.escape_ascii());
        if let Ok(Ok(expected)) = end.map(|end| serde_json::from_slice::<String>(&text[..end])) {
            assert_eq!(decoded, expected.as_bytes());
        }
    }
}

#[test]
fn lone_surrogates_become_replacement_characters() {
    let decoded = Cursor::new(br#""\ud83dx\ude42\ud83d\ud83d\ude42\ud83d""#).string().unwrap().to_text();
    assert_eq!(decoded, "\u{fffd}x\u{fffd}\u{fffd}🙂\u{fffd}");
}

#[test]
fn numbers_convert_as_the_standard_library_does() {
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..20_000 {
        let whole = rng.i128(..) >> rng.u8(50..128);
        let fraction: String = (0..rng.u8(..12)).map(|_| rng.digit(10)).collect();
        let text = if fraction.is_empty() { whole.to_string() } else { format!("{whole}.{fraction}") };
        let ahead = crate::bytes::window(text.as_bytes(), 0);
        let short = Number::short(&ahead);
        assert_eq!(short.is_some(), text.len() < 16, "{text}");
        for number in short.into_iter().chain(Cursor::new(text.as_bytes()).number()) {
            assert_eq!(number.as_f64(), text.parse::<f64>().unwrap(), "{text}");
            assert_eq!(
                number.as_short_integer(),
                text.parse::<i64>().ok().filter(|n| n.unsigned_abs() < 10u64.pow(18))
            );
        }
    }
}

#[test]
fn nesting_is_refused_just_past_the_limit() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert!(accepts(nested(256).as_bytes()));
    assert_eq!(Cursor::new(nested(257).as_bytes()).value().unwrap_err(), JsonError::TooDeep);
}

#[test]
fn a_value_ends_with_its_line() {
    assert!(!accepts(b"{\"a\":\n1}") && !accepts(b"\"a\nb\""));
}

#[test]
fn bare_non_finite_words_become_strings_and_nothing_else_changes() {
    let quoted = |text: &str| quote_non_finite(text.as_bytes()).map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(
        quoted("{\"NaN\\\"\": [NaN, -Infinity], \"a\": \"NaN\"}\n{\"b\":Infinity}\n\"open NaN").unwrap(),
        "{\"NaN\\\"\": [\"NaN\", \"-Infinity\"], \"a\": \"NaN\"}\n{\"b\":\"Infinity\"}\n\"open NaN"
    );
    for text in ["{NaN: 1}", "[-NaN, Inf, None]", "\"Infinity\""] {
        assert_eq!(quoted(text), None, "{text}");
    }
}

#[test]
fn a_path_finds_keys_that_hold_dots_and_prefers_the_longest() {
    let mut members = Vec::new();
    let record = br#"{"a.b": 1, "a": {"b": 2, "c.d": {"e": 3}, "f": [{"g": 4}]}}"#;
    Cursor::new(record).members(&mut members).unwrap();
    let find = |path| value_at_path(path, &|key| last_value(members.iter(), key)).map(|value| value.bytes[0]);
    assert_eq!(
        ["a.b", "a.c.d.e", "a.f.g", "a.b.c", "a.", "."].map(find),
        [Some(b'1'), Some(b'3'), None, None, None, None]
    );
}
