use std::fmt::Display;

use crate::error::Error;
use crate::source::format::interface::is_not;

pub fn damaged(why: impl Display) -> Error {
    is_not("valid Parquet", why)
}
