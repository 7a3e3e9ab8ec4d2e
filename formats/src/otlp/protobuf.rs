//! Cuts a request in protobuf. Those of all signals have the same three outer levels.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::{Encoded, Request, Signal};

/// Calls `each` with the number, type and bytes of every field.
fn fields<'a>(
    mut bytes: &'a [u8],
    mut each: impl FnMut(u32, WireType, &'a [u8]) -> Result<(), String>,
) -> Result<(), String> {
    while !bytes.is_empty() {
        let (number, kind) = decode_key(&mut bytes).map_err(|error| error.to_string())?;
        let mut varint = || decode_varint(&mut bytes).map_err(|error| error.to_string());
        let length = match kind {
            WireType::LengthDelimited => varint()? as usize,
            WireType::Varint => varint().map(|_| 0)?,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::StartGroup | WireType::EndGroup => return Err("it is neither protobuf nor JSON".into()),
        };
        each(number, kind, bytes.split_off(..length).ok_or("it breaks off, or is not protobuf")?)?;
    }
    Ok(())
}

fn messages<'a>(
    bytes: &'a [u8],
    wanted: u32,
    mut each: impl FnMut(&'a [u8]) -> Result<(), String>,
) -> Result<(), String> {
    fields(bytes, |number, kind, content| match kind {
        _ if number != wanted => Ok(()),
        WireType::LengthDelimited => each(content),
        _ => Err("it is protobuf of another kind".into()),
    })
}

/// Its first byte is also a line feed, so this cannot tell it from every text.
pub fn is_protobuf_request(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\n") && messages(bytes, 1, |resource| fields(resource, |_, _, _| Ok(()))).is_ok()
}

/// A topic or a file does not say which it holds. Only a span has times in fields 7 and 8, and
/// only a log record has no text or id in field 1.
fn signal_of(item: &[u8]) -> Signal {
    let mut is_named = false;
    let mut is_timed = false;
    let mut id_bytes = [0; 2];
    let outcome = fields(item, |number, kind, content| {
        is_timed |= matches!((number, kind), (7 | 8, WireType::SixtyFourBit));
        if let (1 | 2, WireType::LengthDelimited) = (number, kind) {
            is_named = true;
            id_bytes[number as usize - 1] = content.len();
        }
        Ok(())
    });
    match is_named {
        _ if is_timed || id_bytes == [16, 8] || outcome.is_err() => Signal::Span,
        true => Signal::Metric,
        false => Signal::Log,
    }
}

pub fn split(bytes: &[u8]) -> Result<Request<'_>, String> {
    if bytes.first().is_some_and(|first| *first != b'\n') {
        return Err("it is neither a request in protobuf nor a JSON object".into());
    }
    let mut request = Request::default();
    messages(bytes, 1, |of_resource| {
        let mut resource = None;
        messages(of_resource, 1, |bytes| {
            resource = Some(Encoded::Protobuf(bytes));
            Ok(())
        })?;
        messages(of_resource, 2, |of_scope| {
            messages(of_scope, 2, |item| {
                request.push(signal_of(item), Encoded::Protobuf(item));
                Ok(())
            })
        })?;
        request.end_resource(resource);
        Ok(())
    })?;
    Ok(request)
}
