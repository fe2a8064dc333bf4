//! Any text, read as CSV in any dialect, gives records that are JSON. As a quoted cell, it reads back as it was.

#![no_main]

mod source_file;

use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((flags, file)) = input.split_first() else { return };
    let option = |bit: u8, value: &'static str| (flags >> bit & 1 == 1).then_some(value);
    let format = json!({
        "filetype": "csv",
        "delimiter": option(0, ",").or(option(1, "§")),
        "escape_char": option(2, "\\"),
        "double_quote": option(3, "").is_none(),
        "comment_prefix": option(4, "#"),
        "inference_type": option(5, "Primitive Types Only"),
        "decimal_separator": option(6, ","),
        "date_format": option(7, "%d.%m.%Y"),
    });
    source_file::read(&format, file);

    let Ok(text) = str::from_utf8(file) else { return };
    let gap = option(0, " ").unwrap_or_default();
    let quoted = format!("a,{gap}b\nx,{gap}\"{}\"\n", text.replace('"', "\"\""));
    let [line] = &source_file::read(&json!({"filetype": "csv", "delimiter": ","}), quoted.as_bytes())[..] else {
        panic!("not one row");
    };
    assert_eq!(serde_json::from_str::<Value>(line).unwrap()["record"]["data"]["b"], text);
});
