//! The one reader of the live views' changes. It writes each as JSON once, for all subscribers, and only while there are any.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rrsi_operators::live::Live;
use rrsi_runtime::Driver;
use tokio::sync::watch;

use super::rows::{LiveView, Reading, Unavailable};
use super::topic::{Change, Cursor, Topic};

const EVERY: Duration = Duration::from_millis(10);
/// After a round it rests for so many times its length, so that large views take a bounded share of a core.
const REST_FACTOR: u32 = 25;
const LONGEST_REST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Feed {
    /// By the name of the view.
    topics: Mutex<BTreeMap<String, Weak<Topic>>>,
    has_topics: Condvar,
    /// Wakes the subscribers. It holds the last entry of the journal.
    pub news: watch::Sender<i64>,
}

impl Feed {
    /// The view need not be there yet.
    pub fn subscribe(&self, view: &str) -> Cursor {
        let mut topics = self.topics.lock();
        let topic = topics.get(view).and_then(Weak::upgrade).unwrap_or_default();
        topics.insert(view.to_owned(), Arc::downgrade(&topic));
        self.has_topics.notify_one();
        topic.subscribe()
    }
}

pub fn run(feed: &Feed, driver: &Driver) {
    // The topic and the epoch that each view was last followed for.
    let mut followed = BTreeMap::<String, (Weak<Topic>, Weak<Live>)>::new();
    loop {
        let topics = {
            let mut topics = feed.topics.lock();
            feed.has_topics.wait_while(&mut topics, |topics| topics.is_empty());
            let all = topics.clone();
            topics.retain(|_, topic| topic.strong_count() > 0);
            all
        };
        let began = Instant::now();
        if let Some(live) = driver.views() {
            let mut has_news = false;
            for (name, topic) in topics {
                let was_followed = followed
                    .remove(&name)
                    .is_some_and(|(known, epoch)| known.ptr_eq(&topic) && epoch.as_ptr() == Arc::as_ptr(&live));
                match pass_on(&live, &name, topic.upgrade().as_deref(), was_followed) {
                    Ok(count) => {
                        has_news |= count > 0 || !was_followed;
                        followed.insert(name, (topic, Arc::downgrade(&live)));
                    }
                    // Its subscribers keep the rows from before the edit until it is back.
                    Err(Unavailable::Filling(_)) => {}
                    Err(problem) => topic.upgrade().into_iter().for_each(|topic| topic.fail(problem.to_string())),
                }
            }
            feed.news.send_if_modified(|_| has_news);
        }
        std::thread::sleep((began.elapsed() * REST_FACTOR).clamp(EVERY, LONGEST_REST));
    }
}

/// Returns how many changes there were.
fn pass_on(live: &Live, name: &str, topic: Option<&Topic>, was_followed: bool) -> Result<usize, Unavailable> {
    let view = LiveView::find(live, name)?;
    let failed = |cause| Unavailable::Failed(name.into(), cause);
    if !was_followed || topic.is_none() {
        view.read(Reading::Unfollow).map_err(failed)?;
    }
    let Some(topic) = topic else { return Ok(0) };
    let rows = view.read(Reading::Changes).map_err(failed)?;
    let count = rows.len();
    let as_text = |(key, row): (serde_json::Value, Option<serde_json::Value>)| Change {
        key: key.to_string().into(),
        row: row.map(|row| row.to_string().into()),
    };
    if count > 0 || !was_followed {
        topic.apply(rows.into_iter().map(as_text).collect(), !was_followed);
    }
    Ok(count)
}
