//! An operator for work that waits on a disk, so that its worker need not.

use std::collections::VecDeque;
use std::thread::JoinHandle;
use std::time::Duration;

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::{Capability, Operator};

use crate::{Flow, Tick};

/// Past this many jobs the worker does wait, which is how slow storage holds back reading.
const MAX_JOBS: usize = 1;
const CHECK_EVERY: Duration = Duration::from_millis(5);

/// Runs `job` on a thread for each item, and emits its result at the item's tick.
pub fn in_background<'scope, Item: Send + 'static, Output: Send + 'static>(
    name: &str,
    items: Flow<'scope, Item>,
    job: impl Fn(Item) -> Option<Output> + Clone + Send + 'static,
) -> Flow<'scope, Output> {
    let scope = items.scope();
    items.unary(Pipeline, name, |_, operator| {
        let activator = scope.activator_for(operator.address);
        let mut jobs: VecDeque<(Capability<Tick>, JoinHandle<Option<Output>>)> = VecDeque::new();
        move |input, output| {
            input.for_each(|stamp, items| {
                for item in items.drain(..) {
                    let (job, capability) = (job.clone(), stamp.retain_least(0).expect("every message has a tick"));
                    jobs.push_back((capability, std::thread::spawn(move || job(item))));
                }
            });
            while let must_wait = jobs.len() > MAX_JOBS
                && let Some((capability, job)) = jobs.pop_front_if(|(_, job)| must_wait || job.is_finished())
            {
                let result = job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                output.session(&capability).give_iterator(result.into_iter());
            }
            if !jobs.is_empty() {
                activator.activate_after(CHECK_EVERY);
            }
        }
    })
}
