//! The line parser agrees with serde_json on what is JSON, also when it takes its shortcut on a second line.

#![no_main]

use gcs_connector::json::{Cursor, JsonError, Token, quote_non_finite};
use gcs_connector::protocol::envelope::{DataReader, Envelope, LineParser};
use gcs_connector::schema::{DecimalType, Scalar, coerce};

struct Coerce;

impl<'a> DataReader<'a> for Coerce {
    fn read(&mut self, _: &Envelope<'a>, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let mut members = Vec::new();
        cursor.members(&mut members)?;
        for (_, value) in members {
            let token = value.token();
            let zoned =
                [true, false].into_iter().flat_map(|zoned| [Scalar::Time { zoned }, Scalar::Timestamp { zoned }]);
            let decimals =
                [(38, 38), (38, 0), (9, 2)].map(|(precision, scale)| Scalar::Decimal(DecimalType { precision, scale }));
            for kind in zoned.chain([Scalar::Boolean, Scalar::Integer, Scalar::Double, Scalar::Date]).chain(decimals) {
                coerce::suitability(kind, &token);
            }
            if let (Token::String(text), Ok(expected)) = (token, serde_json::from_slice::<String>(value.bytes)) {
                assert_eq!(*text.decoded(), *expected.as_bytes());
            }
        }
        Ok(())
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let text = format!("{text}\n");
    if let Some(quoted) = quote_non_finite(text.as_bytes()) {
        // The parser quotes and tries again for as long as that changes anything.
        assert_eq!(quote_non_finite(&quoted), None);
        assert!(serde_json::from_str::<serde::de::IgnoredAny>(&text).is_err());
    }
    let (mut cursor, mut parser, mut message) =
        (Cursor::new(text.as_bytes()), LineParser::default(), Envelope::default());
    for line in text.split_terminator('\n') {
        let is_object =
            line.trim_start().starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok();
        match parser.parse(&mut cursor, &mut message, &mut Coerce).and_then(|()| cursor.expect(b'\n')) {
            Ok(()) => assert!(is_object),
            Err(fault) => return assert!(!is_object || fault == JsonError::TooDeep),
        }
        message.changes();
    }
});
