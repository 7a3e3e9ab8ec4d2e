//! Most clients send all of a body before they read the answer. If a refusal closed the connection
//! under them, they would see a broken pipe in place of its status and `Retry-After`.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, header};
use futures::StreamExt;
use hyper::body::{Body as HttpBody, Bytes, Frame, Incoming, SizeHint};

const DRAIN_TIME: Duration = Duration::from_secs(10);

/// What is unread when it is dropped is read and thrown away, for a short time.
struct Draining(Option<Incoming>);

/// A client that waits for leave to send is left alone.
pub fn draining(request: Request<Incoming>) -> Request<Body> {
    match request.headers().contains_key(header::EXPECT) {
        true => request.map(Body::new),
        false => request.map(|body| Body::new(Draining(Some(body)))),
    }
}

impl HttpBody for Draining {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.0.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(context))
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map(Incoming::size_hint).unwrap_or_default()
    }
}

impl Drop for Draining {
    fn drop(&mut self) {
        let unread = self.0.take().filter(|body| !body.is_end_stream());
        if let Some((body, runtime)) = unread.zip(tokio::runtime::Handle::try_current().ok()) {
            let rest = Body::new(body).into_data_stream().take_while(|piece| std::future::ready(piece.is_ok()));
            runtime.spawn(async { tokio::time::timeout(DRAIN_TIME, rest.count()).await });
        }
    }
}
