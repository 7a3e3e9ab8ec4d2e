//! Each target takes any bytes, and panics if rrsi does or if a count comes out wrong.

mod config;
mod foreign;
mod records;

// The sources' own files, so that they are built with the chunk size below.
#[path = "../../../sources/src/lines.rs"]
#[allow(dead_code, reason = "the sources use more of it")]
mod lines;
#[path = "../../../sources/src/kafka/partition.rs"]
#[allow(dead_code, reason = "the sources use more of it")]
mod partition;
#[path = "../../../sources/src/posted.rs"]
#[allow(dead_code, reason = "the sources use more of it")]
mod posted;

/// Far below that of the sources, so that short inputs cross it.
const CHUNK_BYTES: usize = 256;

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 5] = [
    ("decoder", records::decoder),
    ("kafka", records::kafka),
    ("http", records::http),
    ("config", config::load),
    ("foreign", foreign::foreign),
];

#[test]
fn every_seed_and_finding_passes() {
    for (name, target) in TARGETS {
        let inputs =
            Vec::from_iter(std::fs::read_dir(format!("{}/inputs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap());
        assert!(!inputs.is_empty());
        for path in inputs.into_iter().map(|input| input.unwrap().path()) {
            println!("{}", path.display());
            target(&std::fs::read(path).unwrap());
        }
    }
}
