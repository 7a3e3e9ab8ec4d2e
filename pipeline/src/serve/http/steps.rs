//! `POST /v1/steps`: JSON Lines, answered once they are committed.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::{Extension, Json};
use futures::TryStreamExt;
use rrsi_model::intake::{Chunk, Tally};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot};

use super::{Refusal, Shared, blocking};
use crate::serve::Server;
use crate::source::lines::{Lines, Pace};
use crate::text::decoded;

const SOURCE: &str = "http";
/// As sent, and again once decompressed.
const MAX_BYTES: usize = 64 << 20;
/// All bodies in memory together.
const ROOM_BYTES: usize = 8 * MAX_BYTES;
/// A sender that stalls must give its room back.
const UPLOAD_TIME: Duration = Duration::from_mins(1);

pub struct Room(Arc<Semaphore>);

impl Default for Room {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(ROOM_BYTES)))
    }
}

pub async fn take(
    State(server): Shared,
    Extension(room): Extension<Arc<Room>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let is_gzipped =
        match headers.get(header::CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
            None | Some(b"identity") => false,
            Some(b"gzip") => true,
            Some(_) => {
                return Err(Refusal::new(
                    StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    "the only Content-Encoding that is read is gzip",
                ));
            }
        };
    let stated_bytes = body.size_hint().exact().map(|length| length as usize);
    if stated_bytes.is_some_and(|length| length > MAX_BYTES) {
        return Err(Refusal::too_large(MAX_BYTES));
    }
    let needed = stated_bytes.filter(|_| !is_gzipped).unwrap_or(MAX_BYTES);
    let place = Arc::clone(&room.0).acquire_many_owned(needed as u32).await.map_err(Refusal::unavailable)?;
    let upload = tokio::time::timeout(UPLOAD_TIME, receive(body)).await;
    let bytes =
        upload.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to come"))??;
    let receipts = blocking(move || {
        let _place = place;
        enqueue(&server, &if is_gzipped { gunzip(&bytes)? } else { bytes })
    });

    let mut total = Tally::default();
    for receipt in receipts.await? {
        total.add(&receipt.await.map_err(|_| not_committed())?);
    }
    let Tally { accepted, duplicates, rejected, future_timestamps, rejections, .. } = total;
    Ok(Json(json!({
        "accepted": accepted, "duplicates": duplicates, "rejected": rejected, "future_timestamps": future_timestamps,
        "rejections": Vec::from_iter(rejections.into_values()),
    })))
}

async fn receive(body: Body) -> Result<Vec<u8>, Refusal> {
    let append = |mut bytes: Vec<u8>, more: Bytes| async move {
        bytes.extend_from_slice(&more);
        if bytes.len() > MAX_BYTES { Err(Refusal::too_large(MAX_BYTES)) } else { Ok(bytes) }
    };
    body.into_data_stream().map_err(Refusal::bad_request).try_fold(Vec::new(), append).await
}

/// All of it first, so that a body is either taken or refused whole.
fn gunzip(compressed: &[u8]) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = flate2::bufread::MultiGzDecoder::new(compressed).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    match read.map_err(|error| Refusal::bad_request(format!("the body is not gzip: {error}")))? {
        ..=MAX_BYTES => Ok(bytes),
        _ => Err(Refusal::too_large(MAX_BYTES)),
    }
}

fn enqueue(server: &Server, bytes: &[u8]) -> Result<Vec<oneshot::Receiver<Tally>>, Refusal> {
    let (mut lines, mut receipts) = (Lines::new(decoded(bytes), Pace::FullChunks), Vec::new());
    while let Some(piece) = lines.next_piece().map_err(Refusal::bad_request)? {
        let (committed, receipt) = oneshot::channel();
        let chunk = Chunk::new(server.sources.len(), SOURCE.into(), piece.bytes, piece.framing, None);
        server.intake.push_awaited(chunk, |tally| drop(committed.send(tally))).map_err(|_| not_committed())?;
        receipts.push(receipt);
    }
    Ok(receipts)
}

fn not_committed() -> Refusal {
    Refusal::unavailable(
        "rrsi or one of its processes stopped before the records were committed; send them again, and each still counts once",
    )
}
