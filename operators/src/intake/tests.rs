use std::sync::mpsc;

use rrsi_model::intake::Framing;

use super::*;

const TICKS_PER_COMMIT: Tick = 1_000_000;

fn started(pacing: Pacing) -> Arc<Intake> {
    let intake = Arc::new(Intake::new(pacing));
    intake.resume(0, TICKS_PER_COMMIT, Arrival(0), &Network::default());
    intake
}

fn chunk(name: &str, bytes: usize) -> Chunk {
    Chunk::new(0, name.into(), vec![b' '; bytes], Framing::Lines { first: 1, count: 3 }, None)
}

/// The name of the chunk that is taken, or "wait" or "end".
fn next(intake: &Intake) -> String {
    match intake.take(|_| true).2 {
        Next::Chunk(chunk) => chunk.source,
        Next::Wait(_) => "wait".into(),
        Next::End => "end".into(),
    }
}

fn take_chunk(intake: &Intake) -> (Tick, Chunk) {
    let (tick, _, Next::Chunk(chunk)) = intake.take(|_| true) else { panic!("there is no chunk") };
    (tick, chunk)
}

#[test]
fn ticks_and_arrivals_follow_the_order_of_the_queue_and_a_full_tick_ends() {
    let intake = started(Pacing { tick_bytes: 1, ..Pacing::default() });
    ["a", "b"].into_iter().for_each(|name| intake.inlet().push(chunk(name, 100)).unwrap());
    assert!(matches!(intake.take(|_| false).2, Next::Wait(_)), "a worker that is too far ahead takes nothing");
    let (first_tick, first) = take_chunk(&intake);
    let (second_tick, second) = take_chunk(&intake);
    assert_eq!([first.source.as_str(), second.source.as_str()], ["a", "b"]);
    assert!(second_tick > first_tick);
    assert_eq!(second.first_arrival, first.next_arrival());
}

#[test]
fn closing_drains_the_queue_and_an_interruption_leaves_it_for_the_next_dataflow() {
    let intake = started(Pacing::default());
    let inlet = intake.inlet();
    inlet.push(chunk("a", 1)).unwrap();
    intake.interrupt();
    assert_eq!(next(&intake), "end");
    assert_eq!([intake.clear_interruption(), intake.clear_interruption()], [true, false]);
    intake.close();
    assert!(inlet.push(chunk("late", 1)).is_err());
    assert_eq!([next(&intake), next(&intake)], ["a", "end"]);
}

#[test]
fn a_rewind_drops_what_sources_will_read_again_and_keeps_the_senders_who_are_still_queued() {
    let intake = started(Pacing::default());
    let inlet = intake.inlet();
    let [taken, queued] = ["taken", "queued"].map(|name| {
        let (committed, receipt) = mpsc::channel();
        intake.push_awaited(chunk(name, 1), move |_| committed.send(()).unwrap()).unwrap();
        inlet.push(chunk("file", 1)).unwrap();
        receipt
    });
    assert_eq!(next(&intake), "taken");
    inlet.end();
    intake.rewind();
    // An inlet from before the rewind can neither push nor end the next dataflow.
    inlet.end();
    assert!(inlet.push(chunk("stale", 1)).is_err());
    assert_eq!(taken.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    let (_, kept) = take_chunk(&intake);
    intake.acknowledge(vec![(kept.receipt.unwrap(), Tally::default())]);
    assert_eq!((queued.try_recv(), next(&intake)), (Ok(()), "wait".into()));
    intake.inlet().end();
    assert_eq!(next(&intake), "end");
}

#[test]
fn only_a_sender_who_waits_skips_the_rest_of_a_commit() {
    let intake = started(Pacing::default());
    let commit_after_taking = || {
        take_chunk(&intake);
        intake.take(|_| true).0 / TICKS_PER_COMMIT
    };
    intake.inlet().push(chunk("file", 1)).unwrap();
    assert_eq!(commit_after_taking(), 0);
    intake.push_awaited(chunk("posted", 1), drop).unwrap();
    assert_eq!(commit_after_taking(), 1);
}

#[test]
fn a_source_that_is_blocked_by_a_full_queue_is_released_by_closing() {
    let intake = started(Pacing::default());
    intake.inlet().push(chunk("large", QUEUE_BYTES)).unwrap();
    let inlet = intake.inlet();
    let blocked = std::thread::spawn(move || inlet.push(chunk("next", 1)));
    intake.close();
    assert!(blocked.join().unwrap().is_err());
}
