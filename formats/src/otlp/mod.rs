//! OTLP requests, to the nodes and work of [traces](rrsi_model::trace).
//!
//! A request is first cut into its spans and log records, and each is then decoded alone. So a bad one
//! costs only itself, and a request never exists in memory as a whole tree.

mod attributes;
mod failure;
mod json;
mod messages;
mod protobuf;
mod reader;
mod scores;
mod spans;

use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::decode::DecodeError;

pub use self::json::is_json_request;
pub use self::protobuf::is_protobuf_request;
pub(crate) use self::reader::Reader;

/// As it is decoded, over HTTP or from a file with length prefixes.
pub const MAX_REQUEST_BYTES: usize = 64 << 20;
const MAX_ITEMS: usize = 200_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Signal {
    Span,
    Log,
    Metric,
}

#[derive(Clone, Copy)]
pub(crate) enum Encoded<'a> {
    Protobuf(&'a [u8]),
    Json(&'a str),
}

impl Encoded<'_> {
    /// `item` keeps the room that it has.
    fn decode_into<T: Message + DeserializeOwned>(self, item: &mut T) -> Result<(), DecodeError> {
        item.clear();
        match self {
            Self::Protobuf(bytes) => item.merge(bytes).map_err(|error| error.to_string()),
            Self::Json(text) => json::decode(text).map(|decoded| *item = decoded).map_err(|error| error.to_string()),
        }
        .map_err(|problem| DecodeError::BadSpan(format!("{problem:.200}")))
    }

    fn decode<T: Message + Default + DeserializeOwned>(self) -> Result<T, DecodeError> {
        let mut item = T::default();
        self.decode_into(&mut item).map(|()| item)
    }

    /// As JSON, if it can be decoded.
    fn show<T: Message + Default + Serialize>(self) -> String {
        match self {
            Self::Json(text) => text.into(),
            Self::Protobuf(bytes) => (T::decode(bytes).ok().and_then(|item| serde_json::to_string(&item).ok()))
                .unwrap_or_else(|| String::from_utf8_lossy(bytes).into()),
        }
    }
}

#[derive(Default)]
pub(crate) struct Request<'a> {
    /// Each with the place in `items` where its own end.
    resources: Vec<(Option<Encoded<'a>>, usize)>,
    items: Vec<(Signal, Encoded<'a>)>,
}

impl<'a> Request<'a> {
    pub fn split(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let text = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes).trim_ascii();
        let is_json = text.starts_with(b"{") && !is_protobuf_request(bytes);
        let request = if is_json { json::split(text) } else { protobuf::split(bytes) }.map_err(DecodeError::NotOtlp)?;
        match request.items.len() > MAX_ITEMS {
            true => Err(DecodeError::NotOtlp(format!("it has over {MAX_ITEMS} spans or log records"))),
            false => Ok(request),
        }
    }

    /// One more than the limit is kept, to show that it was passed.
    fn push(&mut self, signal: Signal, item: Encoded<'a>) {
        self.items.extend((self.items.len() <= MAX_ITEMS).then_some((signal, item)));
    }

    fn end_resource(&mut self, resource: Option<Encoded<'a>>) {
        if self.items.len() > self.resources.last().map_or(0, |(_, end)| *end) {
            self.resources.push((resource, self.items.len()));
        }
    }
}

#[cfg(test)]
mod tests;
