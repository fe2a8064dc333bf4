//! Any bytes, read as a PDF, give records that are JSON or a refusal, and never a panic.

#![no_main]

mod source_file;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    source_file::read(&serde_json::json!({"filetype": "pdf"}), file);
});
