//! A lookup table as its file has it. It is text, since a config travels and is stored as JSON.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum LookupFile {
    Csv(Arc<str>),
    Parquet { base64: Arc<str> },
}

impl LookupFile {
    pub fn parquet_as_text(bytes: &[u8]) -> String {
        BASE64_STANDARD.encode(bytes)
    }

    pub fn parquet_as_bytes(base64: &str) -> Result<Vec<u8>, String> {
        BASE64_STANDARD.decode(base64).map_err(|error| error.to_string())
    }

    /// Its path in the config folder.
    pub fn path(&self, name: &str) -> String {
        format!("tables/{name}.{}", if matches!(self, Self::Csv(_)) { "csv" } else { "parquet" })
    }

    /// Equal for equal contents, in every build.
    pub fn digest(&self) -> String {
        let (Self::Csv(text) | Self::Parquet { base64: text }) = self;
        format!("{:032x}", xxh3_128(text.as_bytes()))
    }
}
