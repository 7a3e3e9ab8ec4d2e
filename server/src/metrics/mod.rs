//! What `/metrics` shows. A series that the config or a fixed list names is there from the start, as zero.

mod control;
mod fleet;
mod page;
mod pipeline;

use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;

use self::page::Page;
use crate::Server;

/// A catalog that cannot be read leaves out what comes from it, since the rest then matters most.
pub fn page(server: &Server) -> String {
    let mut page = Page::default();
    let context = server.context();
    let now = Time::now();
    let live = server.driver.views().unwrap_or_default();
    let figures = Catalog::open_to_read(&context.folder).and_then(|catalog| catalog.figures(now));
    fleet::calls(&mut page, &live, &context.config);
    fleet::latency(&mut page, &live);
    fleet::cost(&mut page, &live, now);
    fleet::drift(&mut page, &live);
    pipeline::records(&mut page, &live, server);
    pipeline::health(&mut page, server, figures.is_err());
    if let Ok(figures) = figures {
        pipeline::commits(&mut page, &figures, now);
        control::decisions(&mut page, &figures, &context.config);
        control::budgets(&mut page, &figures, &context.config);
    }
    page.into_text()
}
