//! Any bytes, as the content of an ods workbook, give records that are JSON or a refusal, and never a panic.

#![no_main]

mod source_file;

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    // The zip is made here, since a mutated one would only fail its checksum.
    let mut package = ZipWriter::new(Cursor::new(Vec::new()));
    package
        .start_file("content.xml", SimpleFileOptions::default().compression_method(CompressionMethod::Stored))
        .unwrap();
    package.write_all(content).unwrap();
    let format = serde_json::json!({"filetype": "excel", "sheet_name": (content.len() % 2 == 0).then_some("*")});
    source_file::read(&format, package.finish().unwrap().get_ref());
});
