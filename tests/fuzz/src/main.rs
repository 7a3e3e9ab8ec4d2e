//! libFuzzer's entry. `tests/fuzz/run` names the target.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<crate::Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    crate::TARGETS.into_iter().find(|(known, _)| *known == name).expect("FUZZ_TARGET names a target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
