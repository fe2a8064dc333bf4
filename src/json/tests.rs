use serde_json::{Value, json};

use super::*;

fn accepts(text: &[u8]) -> bool {
    let mut cursor = Cursor::new(text);
    cursor.value().is_ok() && cursor.peek() == 0 && cursor.position() == text.len()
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
        let number = Cursor::new(text.as_bytes()).number().unwrap();
        assert_eq!(number.as_f64(), text.parse::<f64>().unwrap(), "{text}");
        assert_eq!(number.as_short_integer(), text.parse::<i64>().ok().filter(|n| n.unsigned_abs() < 10u64.pow(18)));
    }
}

#[test]
fn nesting_is_refused_just_past_the_limit() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert!(accepts(nested(256).as_bytes()));
    assert_eq!(Cursor::new(nested(257).as_bytes()).value().unwrap_err(), Fault::TooDeep);
}

#[test]
fn a_value_ends_with_its_line() {
    assert!(!accepts(b"{\"a\":\n1}") && !accepts(b"\"a\nb\""));
}
