//! Parquet's encodings of integers, as its specification's "Encodings" page gives them.

const MINIBLOCK: usize = 64;
const MINIBLOCKS: usize = 4;
const BLOCK: usize = MINIBLOCK * MINIBLOCKS;

fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn zigzag(number: i64, out: &mut Vec<u8>) {
    varint((number << 1 ^ number >> 63) as u64, out);
}

pub fn width_of(largest: u64) -> usize {
    (u64::BITS - largest.leading_zeros()) as usize
}

/// `width` bits for each value, lowest first, padded with zeros to `slots` values.
pub fn pack(values: impl Iterator<Item = u64>, width: usize, slots: usize, out: &mut Vec<u8>) {
    let end = out.len() + (slots * width).div_ceil(8);
    let mut word = 0u64;
    let mut filled = 0;
    if width == 0 {
        return;
    }
    for value in values {
        word |= value << filled;
        filled += width;
        if filled >= 64 {
            out.extend_from_slice(&word.to_le_bytes());
            filled -= 64;
            // In two shifts, since one of 64 bits is not defined.
            word = value >> 1 >> (width - filled - 1);
        }
    }
    out.extend_from_slice(&word.to_le_bytes());
    out.resize(end, 0);
}

/// `RLE`, as one run: of a repeated value if they are all the same, and bit-packed if not.
pub fn hybrid<T: Copy + PartialEq>(values: &[T], number: impl Fn(T) -> u64, width: usize, out: &mut Vec<u8>) {
    let Some(first) = values.first() else { return };
    if values.chunks(MINIBLOCK).all(|some| some.iter().fold(true, |same, value| same & (value == first))) {
        varint((values.len() as u64) << 1, out);
        return pack([number(*first)].into_iter(), width, 1, out);
    }
    let groups = values.len().div_ceil(8);
    varint((groups as u64) << 1 | 1, out);
    pack(values.iter().copied().map(number), width, 8 * groups, out);
}

/// `DELTA_BINARY_PACKED`.
pub fn deltas(values: &[i64], out: &mut Vec<u8>) {
    [BLOCK, MINIBLOCKS, values.len()].into_iter().for_each(|count| varint(count as u64, out));
    zigzag(values.first().copied().unwrap_or(0), out);
    let mut deltas = Vec::with_capacity(BLOCK);
    for (before, block) in values.chunks(BLOCK).zip(values.get(1..).unwrap_or_default().chunks(BLOCK)) {
        deltas.clear();
        deltas.extend(block.iter().zip(before).map(|(value, before)| value.wrapping_sub(*before)));
        let least = deltas.iter().copied().min().unwrap_or(0);
        zigzag(least, out);
        let widths = out.len();
        out.extend([0; MINIBLOCKS]);
        for (index, miniblock) in deltas.chunks(MINIBLOCK).enumerate() {
            let excesses = miniblock.iter().map(|delta| delta.wrapping_sub(least) as u64);
            let width = width_of(excesses.clone().fold(0, |bits, excess| bits | excess));
            out[widths + index] = width as u8;
            pack(excesses, width, MINIBLOCK, out);
        }
    }
}
