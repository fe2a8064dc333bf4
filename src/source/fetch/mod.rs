//! Gets the bytes of listed objects to a format: downloaded ahead, verified, unpacked and decoded.

mod coverage;
mod decode;
mod error;
mod input;
mod object;
mod prefetch;
mod queue;
mod random_access;
mod stop;
mod unpack;

pub use decode::{Utf8Reader, encoding};
pub use error::{no_temporary_file, over_limit, read_error, zip_error};
pub use input::{Content, Input, read_buffered, read_up_to};
pub use object::Object;
pub use queue::DownloadQueue;
pub use random_access::{RandomAccess, SeekableReader};
pub use stop::{interrupted, unless_stopped};
pub use unpack::Access;
