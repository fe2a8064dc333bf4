//! What a request asks for, and the permissions that this takes.

use std::collections::HashMap;

use bytes::Bytes;
use hyper::{HeaderMap, Request};
use percent_encoding::percent_decode_str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Put,
    Copy,
    Initiate,
    Part,
    Complete,
    Abort,
    Head,
    Get,
    List,
    Delete,
    /// Anything that the documented role does not allow, such as reading the bucket's own metadata.
    Other,
}

impl Op {
    pub(super) fn permissions(self) -> &'static [&'static str] {
        match self {
            Op::Put => &["storage.objects.create"],
            Op::Copy => &["storage.objects.create", "storage.objects.get"],
            Op::Initiate | Op::Part | Op::Complete => &["storage.objects.create", "storage.multipartUploads.create"],
            Op::Abort => &["storage.multipartUploads.abort"],
            Op::Head | Op::Get => &["storage.objects.get"],
            Op::List => &["storage.objects.list"],
            Op::Delete => &["storage.objects.delete"],
            Op::Other => &[],
        }
    }

    /// Whether success makes an object appear.
    pub fn stores(self) -> bool {
        matches!(self, Op::Put | Op::Copy | Op::Complete)
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    pub op: Op,
    pub bucket: String,
    /// The object's key, or a listing's prefix.
    pub key: String,
    pub headers: HeaderMap,
}

impl Call {
    pub(super) fn of(request: &Request<Bytes>) -> Self {
        let path = percent_decode_str(&request.uri().path()[1..]).decode_utf8_lossy();
        let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
        let query: HashMap<_, _> = form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes()).collect();
        let in_upload = query.contains_key("uploadId");
        let copies = request.headers().keys().any(|name| name.as_str().ends_with("-copy-source"));
        let op = match request.method().as_str() {
            "GET" if key.is_empty() && query.contains_key("list-type") => Op::List,
            _ if key.is_empty() => Op::Other,
            "PUT" if in_upload && !copies => Op::Part,
            "POST" if in_upload => Op::Complete,
            "DELETE" if in_upload => Op::Abort,
            _ if in_upload => Op::Other,
            "POST" if query.contains_key("uploads") => Op::Initiate,
            "PUT" if copies => Op::Copy,
            "PUT" => Op::Put,
            "HEAD" => Op::Head,
            "GET" => Op::Get,
            "DELETE" => Op::Delete,
            _ => Op::Other,
        };
        let key = query.get("prefix").map_or(key, |prefix| prefix).to_owned();
        Self { op, bucket: bucket.to_owned(), key, headers: request.headers().clone() }
    }
}
