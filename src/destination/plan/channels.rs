//! How the platform hands over its messages: on stdin, or on sockets, where mapping names is left to the destination.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::protocol::catalog::StreamName;
use crate::protocol::read_json;

const DEFAULT_MAPPING_PATH: &str = "/dest/namespace-mapping.json";

#[derive(Default)]
pub struct Channels {
    /// Empty for stdin.
    pub sockets: Vec<PathBuf>,
    pub serialization: Serialization,
    mapping: Mapping,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Serialization {
    #[default]
    Jsonl,
    Protobuf,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mapping {
    namespace_definition_type: Option<NamespaceRule>,
    namespace_format: Option<String>,
    stream_prefix: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum NamespaceRule {
    Source,
    Destination,
    CustomFormat,
}

impl Channels {
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let serialization = match variable("DATA_CHANNEL_FORMAT").map(|format| format.to_ascii_uppercase()).as_deref() {
            None | Some("JSONL") => Serialization::Jsonl,
            Some("PROTOBUF") => Serialization::Protobuf,
            Some(other) => {
                return Err(Error::config(format!("DATA_CHANNEL_FORMAT is {other}. Set it to JSONL or PROTOBUF.")));
            }
        };
        match variable("DATA_CHANNEL_MEDIUM").map(|medium| medium.to_ascii_uppercase()).as_deref() {
            None | Some("STDIO") if serialization == Serialization::Protobuf => {
                return Err(Error::config(
                    "DATA_CHANNEL_FORMAT is PROTOBUF, which needs sockets. Set it to JSONL, or DATA_CHANNEL_MEDIUM to SOCKET.",
                ));
            }
            None | Some("STDIO") => return Ok(Self::default()),
            Some("SOCKET") => {}
            Some(other) => {
                return Err(Error::config(format!("DATA_CHANNEL_MEDIUM is {other}. Set it to STDIO or SOCKET.")));
            }
        }
        let paths = variable("DATA_CHANNEL_SOCKET_PATHS").unwrap_or_default();
        let sockets: Vec<_> =
            paths.split(',').map(str::trim).filter(|path| !path.is_empty()).map(PathBuf::from).collect();
        if sockets.is_empty() {
            return Err(Error::config(
                "DATA_CHANNEL_MEDIUM is SOCKET, so DATA_CHANNEL_SOCKET_PATHS must list the sockets.",
            ));
        }
        let named = variable("NAMESPACE_MAPPING_CONFIG_PATH");
        let path = named.as_deref().or(Some(DEFAULT_MAPPING_PATH).filter(|path| Path::new(path).exists()));
        let mapping = path
            .map(|path| read_json(Path::new(path), "namespace mapping", "Check NAMESPACE_MAPPING_CONFIG_PATH."))
            .transpose()?;
        Ok(Self { sockets, serialization, mapping: mapping.unwrap_or_default() })
    }

    pub fn are_sockets(&self) -> bool {
        !self.sockets.is_empty()
    }

    pub fn count(&self) -> usize {
        self.sockets.len().max(1)
    }

    /// How an error names a channel.
    pub fn describe(&self, channel: usize) -> String {
        self.sockets.get(channel).map_or("the input".into(), |path| format!("socket {}", path.display()))
    }

    /// How an error names a message, which is counted from 1.
    pub fn describe_message(&self, channel: usize, number: u64) -> String {
        let unit = match self.serialization {
            Serialization::Jsonl => "Line",
            Serialization::Protobuf => "Frame",
        };
        format!("{unit} {number} of {}", self.describe(channel))
    }

    /// The stream's name in the destination.
    pub fn map(&self, source: &StreamName) -> StreamName {
        let Mapping { namespace_definition_type, namespace_format, stream_prefix } = &self.mapping;
        let unless_blank = |text: String| if text.trim().is_empty() { String::new() } else { text };
        let namespace = match namespace_definition_type {
            None | Some(NamespaceRule::Source) => source.namespace.clone(),
            Some(NamespaceRule::Destination) => String::new(),
            Some(NamespaceRule::CustomFormat) => unless_blank(
                namespace_format.as_deref().unwrap_or_default().replace("${SOURCE_NAMESPACE}", &source.namespace),
            ),
        };
        StreamName { namespace, name: unless_blank(stream_prefix.clone().unwrap_or_default()) + &source.name }
    }
}
