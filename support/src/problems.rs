//! What is out of order at present, by the part that it concerns.

use std::collections::BTreeMap;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Problems(Mutex<BTreeMap<String, String>>);

impl Problems {
    /// `None` ends the part's problem. Each change is logged once.
    pub fn note(&self, part: &str, problem: Option<String>) {
        let mut problems = self.0.lock();
        match problem {
            Some(problem) if problems.get(part) != Some(&problem) => {
                tracing::error!(part, "{problem}");
                problems.insert(part.to_owned(), problem);
            }
            None if problems.remove(part).is_some() => tracing::info!(part, "the problem with {part} is over"),
            _ => {}
        }
    }

    pub fn has(&self, part: &str) -> bool {
        self.0.lock().contains_key(part)
    }

    pub fn all(&self) -> BTreeMap<String, String> {
        self.0.lock().clone()
    }
}
