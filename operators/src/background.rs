//! An operator for work that waits on a disk, so that its worker need not.

use std::collections::VecDeque;
use std::sync::mpsc::{self, SyncSender, TryRecvError};
use std::thread::JoinHandle;
use std::time::Duration;

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;

use crate::Flow;

/// Past this many waiting jobs the worker does wait, which is how slow storage holds back reading.
const MAX_WAITING: usize = 1;
const CHECK_EVERY: Duration = Duration::from_millis(5);

/// It ends with its operator, so no job outlasts the run.
struct Helper<Item>(Option<(SyncSender<Item>, JoinHandle<()>)>);

impl<Item> Helper<Item> {
    /// A thread that has died shows in its results.
    fn send(&self, item: Item) {
        drop(self.0.as_ref().map(|(jobs, _)| jobs.send(item)));
    }
}

impl<Item> Drop for Helper<Item> {
    fn drop(&mut self) {
        drop(self.0.take().map(|(_, thread)| thread).map(JoinHandle::join));
    }
}

/// Runs `job` on a thread for one item after another, and emits each result at its item's tick.
pub fn in_background<'scope, Item: Send + 'static, Output: Send + 'static>(
    name: &str,
    items: Flow<'scope, Item>,
    job: impl Fn(Item) -> Option<Output> + Send + 'static,
) -> Flow<'scope, Output> {
    let (jobs, waiting) = mpsc::sync_channel(MAX_WAITING);
    let (finished, results) = mpsc::channel();
    let thread = std::thread::spawn(move || waiting.into_iter().for_each(|item| drop(finished.send(job(item)))));
    let helper = Helper(Some((jobs, thread)));
    let scope = items.scope();
    items.unary(Pipeline, name, |_, operator| {
        let activator = scope.activator_for(operator.address);
        let mut capabilities = VecDeque::new();
        move |input, output| {
            input.for_each(|stamp, items| {
                for item in items.drain(..) {
                    capabilities.push_back(stamp.retain_least(0).expect("every message has a tick"));
                    helper.send(item);
                }
            });
            while let Some(capability) = capabilities.front() {
                match results.try_recv() {
                    Ok(result) => output.session(capability).give_iterator(result.into_iter()),
                    Err(TryRecvError::Empty) => return activator.activate_after(CHECK_EVERY),
                    Err(TryRecvError::Disconnected) => panic!("a background job panicked"),
                }
                capabilities.pop_front();
            }
        }
    })
}
