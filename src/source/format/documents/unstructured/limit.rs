use crate::error::Result;
use crate::memory::MIB;
use crate::source::fetch::over_limit;

/// A document's text is one value of one record.
const MAX_TEXT: usize = 16 * MIB;

pub fn limit_text(len: usize) -> Result<()> {
    if len > MAX_TEXT { Err(over_limit("its text", MAX_TEXT, "Split the file")) } else { Ok(()) }
}
