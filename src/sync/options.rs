//! The command line of `sync`, apart from the destination's own config.

use std::path::PathBuf;

const DEFAULT_NAME: &str = "default";
const MAX_NAME_BYTES: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    /// The source's config. It is rewritten if the source updates it, as when it rotates a token
    #[arg(long, value_name = "FILE")]
    pub source_config: PathBuf,
    /// Only these streams, each as NAME or NAMESPACE.NAME [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub streams: Vec<String>,
    /// A configured catalog, in place of discovery
    #[arg(long, value_name = "FILE")]
    pub catalog: Option<PathBuf>,
    /// Read the streams from the start, and REPLACE what is stored
    #[arg(long)]
    pub full_refresh: bool,
    /// Tells apart several syncs into one bucket path
    #[arg(long, default_value = DEFAULT_NAME, value_parser = parse_name)]
    pub name: String,
    /// Stop a source that has printed nothing for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 3 * 60 * 60, value_parser = clap::value_parser!(u64).range(1..))]
    pub source_timeout: u64,
    /// The command that starts the source. {dir} stands for the folder of the files that it is given
    #[arg(last = true, required = true, value_name = "SOURCE")]
    pub source: Vec<String>,
}

impl Options {
    /// The name that marks this sync's objects. The default sync has none, so it takes over the objects of `write`.
    pub fn own_name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| *name != DEFAULT_NAME)
    }
}

/// The name becomes a folder.
fn parse_name(name: &str) -> Result<String, String> {
    let is_legal = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    match (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_legal) && !name.starts_with('.') {
        true => Ok(name.into()),
        false => {
            Err(format!("use up to {MAX_NAME_BYTES} letters, digits, `-`, `_` and `.`, and do not start with `.`"))
        }
    }
}
