//! A hash of each block of a file, which the catalog keeps. Every read is checked against them,
//! so damage is an error and never a wrong answer.

use std::ops::Range;
use std::sync::Arc;

use object_store::PutPayload;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// A read is widened to whole blocks. Smaller ones would take more of the catalog.
const BLOCK_BYTES: usize = 256 << 10;
const HASH_BYTES: usize = size_of::<u32>();

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksums(pub Arc<[u8]>);

impl Checksums {
    pub fn of(content: &PutPayload) -> Self {
        let mut hashes = Vec::new();
        let mut hasher = Xxh3::new();
        let mut filled = 0;
        for mut rest in content.iter().map(|piece| &piece[..]) {
            while let Some(part) =
                rest.split_off(..rest.len().min(BLOCK_BYTES - filled)).filter(|part| !part.is_empty())
            {
                hasher.update(part);
                filled = (filled + part.len()) % BLOCK_BYTES;
                if filled == 0 {
                    hashes.push(hasher.digest());
                    hasher.reset();
                }
            }
        }
        hashes.extend((filled > 0).then(|| hasher.digest()));
        Self(hashes.into_iter().flat_map(|hash| (hash as u32).to_le_bytes()).collect())
    }

    /// The whole blocks that hold this range of a file.
    pub fn widen(range: &Range<u64>, file_bytes: u64) -> Range<u64> {
        let block = BLOCK_BYTES as u64;
        range.start / block * block..range.end.next_multiple_of(block).min(file_bytes)
    }

    /// `blocks` were read from `start`. Returns where the first wrong one begins.
    pub fn first_damage(&self, start: u64, blocks: &[u8]) -> Option<u64> {
        let mut hashes = self.0.chunks(HASH_BYTES).skip(start as usize / BLOCK_BYTES);
        let is_wrong = |block| hashes.next() != Some(&(xxh3_64(block) as u32).to_le_bytes());
        blocks.chunks(BLOCK_BYTES).position(is_wrong).map(|block| start + (block * BLOCK_BYTES) as u64)
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;

    #[test]
    fn a_flipped_bit_is_found_in_its_own_block_however_the_file_was_cut() {
        for length in [1, BLOCK_BYTES, 2 * BLOCK_BYTES + 7] {
            let mut file = Vec::from_iter((0..length).map(|at| (at % 251) as u8));
            let checksums = Checksums::of(&file.chunks(100_003).map(Bytes::copy_from_slice).collect());
            assert_eq!(checksums.first_damage(0, &file), None);
            file[length - 1] ^= 1;
            let last = Checksums::widen(&(length as u64 - 1..length as u64), length as u64).start;
            assert_eq!(checksums.first_damage(0, &file), Some(last));
            assert_eq!(checksums.first_damage(last, &file[last as usize..]), Some(last));
        }
    }
}
