//! Serves the stand-in on loopback, for end-to-end tests, the benchmark and other clients.
//!
//! Besides EC2's protocol: `POST /faults` injects a fault, `DELETE /faults` clears them, `GET /writes` lists
//! the writes received, and `GET /myip` plays a what-is-my-address service.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response};
use tokio::net::TcpListener;

use super::{FakeReply, MY_ADDRESS, StandIn};

pub async fn serve(
    stand_in: StandIn,
    port: u16,
    latency: Duration,
    on_ready: impl FnOnce(SocketAddr),
) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    on_ready(listener.local_addr()?);
    let stand_in = Arc::new(stand_in);
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let stand_in = Arc::clone(&stand_in);
        let service = hyper::service::service_fn(move |request| respond(Arc::clone(&stand_in), latency, request));
        let connection = hyper_util::rt::TokioIo::new(stream);
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(connection, service));
    }
}

async fn respond(
    stand_in: Arc<StandIn>,
    latency: Duration,
    request: Request<Incoming>,
) -> io::Result<Response<BoxBody<Bytes, Infallible>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let done = || FakeReply::Http(200, String::new());
    let reply = match (head.method.as_str(), head.uri.path()) {
        ("POST", "/faults") => {
            stand_in.inject(serde_json::from_slice(&body)?);
            done()
        }
        ("DELETE", "/faults") => {
            stand_in.clear_faults();
            done()
        }
        ("GET", "/writes") => FakeReply::Http(200, stand_in.writes().join("\n")),
        ("GET", "/myip") => FakeReply::Http(200, format!("{MY_ADDRESS}\n")),
        _ => {
            tokio::time::sleep(latency).await;
            let authorization = head.headers.get("authorization").and_then(|value| value.to_str().ok());
            stand_in.handle(authorization.unwrap_or_default(), &super::form::body_of(head.uri.path(), &body))
        }
    };
    match reply {
        FakeReply::Http(status, body) => {
            let response = Response::builder()
                .status(status)
                .header("x-amzn-requestid", super::request_id_in(&body).unwrap_or_default());
            response.body(Full::from(body).boxed()).map_err(io::Error::other)
        }
        FakeReply::Drip => Ok(Response::new(super::drip())),
        FakeReply::Dropped => Err(io::ErrorKind::ConnectionReset.into()),
        FakeReply::Silence => std::future::pending().await,
    }
}
