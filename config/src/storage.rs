//! `storage` in `harness_config.yaml`: where history is kept as it ages, and for how long.

use std::num::NonZeroU32;

use crate::{positive, section};

pub const S3_SCHEME: &str = "s3://";

section! {
    /// A place is `s3://bucket/prefix` or an absolute path. Without one, a tier is where the one before it is.
    #[derive(PartialEq)]
    Storage {
        /// Where new history is written, in place of the data folder.
        shared: Option<String> = None,
        warm: Option<String> = None,
        cold: Option<String> = None,
        hot_seconds: NonZeroU32 = positive(3600),
        warm_days: u16 = 7,
        /// Whole UTC days before today. Without it nothing is deleted.
        retention_days: Option<NonZeroU32> = None,
        /// With less free space than this, no more steps are taken. By default it depends on the disk.
        reserve_mib: Option<u32> = None,
    }
}

impl Storage {
    pub fn places(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [("shared", &self.shared), ("warm", &self.warm), ("cold", &self.cold)];
        all.into_iter().filter_map(|(key, place)| Some((key, place.as_deref()?)))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.places().try_for_each(|(key, place)| match check_place(place) {
            Err(problem) => Err(format!("storage.{key} {problem}")),
            Ok(()) if place.starts_with(S3_SCHEME) || place.starts_with('/') => Ok(()),
            Ok(()) => Err(format!("storage.{key} must be s3://bucket/prefix, or a path that starts with /")),
        })
    }
}

/// The problem does not repeat the place, which may hold a credential.
pub fn check_place(place: &str) -> Result<(), &'static str> {
    match place.strip_prefix(S3_SCHEME) {
        Some(address) if address.contains(['@', '?']) => {
            Err("takes no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        }
        Some(address) if address.is_empty() || address.starts_with('/') => Err("names no bucket"),
        None if place.contains("://") => Err("must be s3://bucket/prefix, or a path"),
        _ => Ok(()),
    }
}
