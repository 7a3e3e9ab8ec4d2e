//! The general operators, each alone on one worker. The whole dataflow is held to an oracle in `tests/views.rs`.

use std::cell::RefCell;
use std::rc::Rc;

use rrsi_model::pane::Pane;
use rrsi_model::pane::window::Period;
use rrsi_model::time::Time;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::vec::{Map, ToStream};
use timely::dataflow::operators::{Inspect, Operator};

use crate::by_tick::by_tick;
use crate::gather::{Gatherer, gather, last_of_run};
use crate::window::windowed;
use crate::{Flow, Tick};

/// All that the dataflow puts out, in the order that it does.
fn output_of<Out: Clone + Send + 'static>(
    build: impl for<'scope> FnOnce(timely::dataflow::Scope<'scope, Tick>) -> Flow<'scope, Out> + Send + Sync + 'static,
) -> Vec<Out> {
    timely::execute_directly(|worker| {
        let seen = Rc::new(RefCell::new(Vec::new()));
        let sink = Rc::clone(&seen);
        worker.dataflow(|scope| drop(build(scope).inspect(move |item| sink.borrow_mut().push(item.clone()))));
        while worker.step() {}
        seen.take()
    })
}

/// Each item comes at its tick, whatever their order here.
fn at_ticks<'scope, D: Clone + 'static>(
    scope: timely::dataflow::Scope<'scope, Tick>,
    items: Vec<(Tick, D)>,
) -> Flow<'scope, D> {
    items.to_stream(scope).unary(Pipeline, "AtTicks", |_, _| {
        |input, output| {
            input.for_each(|stamp, items: &mut Vec<(Tick, D)>| {
                items.drain(..).for_each(|(tick, item)| output.session(&stamp.delayed(&tick, 0)).give(item));
            });
        }
    })
}

#[test]
fn by_tick_sees_each_tick_once_whole_and_in_order() {
    let seen = output_of(|scope| {
        let letters = at_ticks(scope, vec![(5, 'c'), (1, 'a'), (5, 'd'), (3, 'b')]);
        by_tick("Join", letters, Pipeline, |tick, letters| vec![(tick, String::from_iter(letters))])
    });
    assert_eq!(seen, [(1, "a".into()), (3, "b".into()), (5, "cd".into())]);
}

#[test]
fn gather_gives_one_result_for_each_run_of_ticks_that_has_items() {
    struct SumOfTen;

    impl Gatherer<i64> for SumOfTen {
        type Partial = (Tick, i64);
        type Output = (Tick, i64);

        fn due(&self, tick: Tick, _: &i64) -> Tick {
            last_of_run(tick, 10)
        }

        fn begin(&self, due: Tick) -> Self::Partial {
            (due, 0)
        }

        fn add(&mut self, partial: &mut Self::Partial, number: i64) {
            partial.1 += number;
        }

        fn finish(&mut self, partial: Self::Partial) -> Option<Self::Output> {
            Some(partial)
        }
    }

    let sums = output_of(|scope| gather("Sum", at_ticks(scope, vec![(0, 1), (9, 2), (10, 4), (35, 8)]), SumOfTen));
    assert_eq!(sums, [(9, 3), (19, 4), (39, 8)]);
}

#[test]
fn a_window_holds_a_pane_from_when_the_clock_reaches_it_until_it_expires() {
    let changes = output_of(|scope| {
        let pane = |key, second| Pane { key, start: Time::from_seconds(second), value: 1i64 };
        let panes =
            vec![(1, pane("now", 1000)), (1, pane("early", 1020)), (1, pane("too old", 900)), (2, pane("late", 990))];
        let clock = [(1, 1000), (2, 1020), (3, 1060), (4, 1000), (5, 2000)]
            .map(|(tick, second)| (tick, Time::from_seconds(second)));
        let window = windowed(at_ticks(scope, panes), at_ticks(scope, clock.into()), &[Period::Minute]);
        window.inner.map(|((key, _), tick, change)| (tick, key, change.0))
    });
    let mut changes = changes;
    changes.sort_unstable();
    // The clock never goes back, so nothing changes at tick 4.
    assert_eq!(
        changes,
        [(1, "now", 1), (2, "early", 1), (2, "late", 1), (3, "late", -1), (3, "now", -1), (5, "early", -1)]
    );
}
