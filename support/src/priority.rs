//! Who goes first when the cores are busy: agents' requests, then the dataflow, then SQL and merging, then scoring and remembering.

#[derive(Clone, Copy)]
pub enum Priority {
    Dataflow = 2,
    Background = 9,
    /// Any lower, and a model might not load within its time limit.
    Embedding = 15,
}

impl Priority {
    /// On Linux this holds for the calling thread and those that it starts. A refusal costs only latency.
    pub fn take(self) {
        _ = rustix::process::nice(self as i32);
    }
}
