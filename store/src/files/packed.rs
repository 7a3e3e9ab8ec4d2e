//! Values that only rrsi reads, stored in one column as postcard. Its wire format is stable, and goes by the order of fields.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, StoreError};

pub fn pack(value: &impl Serialize, bytes: &mut Vec<u8>) {
    *bytes = postcard::to_extend(value, std::mem::take(bytes)).expect("every sequence in it knows its length");
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8], column: &'static str) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| StoreError::Column(column))
}
