//! The HTTP client below the SDK: one connection pool, replies that are whole and in time, and whom to trust.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Connector, ConnectorBuilder};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::byte_stream::ByteStream;
use quick_xml::events::Event;
use tokio::time::{Instant, timeout_at};

use super::slots::ConcurrencyLimit;
use crate::model::{AwsError, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The deadline of a reply moves as its bytes arrive, so a slow link works but a trickle times out.
const SLOWEST_BYTES_PER_SECOND: f64 = 32_000.0;
pub(super) const LONGEST_REPLY: usize = 256 << 20;

// With two services in each of 17 regions, these stay well within a limit of 256 open files.
const QUICK_REQUESTS: usize = 72;
const SLOW_REQUESTS: usize = 32;
const IDLE_PER_HOST: usize = 3;

/// What all the sessions of a process share: a pool for each CA bundle, and one bound on their requests.
#[derive(Debug)]
pub struct ConnectionPools {
    /// A pool is dropped with its last session, so that connecting again is a fresh start.
    pools: Mutex<HashMap<Option<PathBuf>, Weak<ConnectionPool>>>,
    pub(super) slots: Arc<ConcurrencyLimit>,
}

impl Default for ConnectionPools {
    fn default() -> Self {
        Self { pools: Mutex::default(), slots: Arc::new(ConcurrencyLimit::new(QUICK_REQUESTS, SLOW_REQUESTS)) }
    }
}

impl ConnectionPools {
    pub(super) fn pool(&self, bundle: Option<PathBuf>) -> Result<Arc<ConnectionPool>, AwsError> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        let pool = match pools.get(&bundle).and_then(Weak::upgrade) {
            Some(pool) => pool,
            None => Arc::new(ConnectionPool::new(bundle.clone())?),
        };
        pools.insert(bundle, Arc::downgrade(&pool));
        Ok(pool)
    }
}

/// Loading root certificates takes longer than the first frame may, so each pool is built when first needed.
#[derive(Debug)]
pub struct ConnectionPool {
    trust: TlsContext,
    plain: OnceLock<Connector>,
    secure: OnceLock<Connector>,
}

impl ConnectionPool {
    /// The certificates in `bundle` replace the system's.
    pub fn new(bundle: Option<PathBuf>) -> Result<Self, AwsError> {
        let unusable = |cause: &dyn std::fmt::Display| {
            let path = bundle.clone().unwrap_or_default();
            AwsError::new(ErrorKind::Setup, format!("the CA bundle {} cannot be used: {cause}", path.display()))
        };
        let store = match bundle.as_ref().map(std::fs::read) {
            None => TrustStore::default(),
            Some(Ok(pem)) if String::from_utf8_lossy(&pem).contains("BEGIN CERTIFICATE") => {
                TrustStore::empty().with_pem_certificate(pem)
            }
            Some(Ok(_)) => return Err(unusable(&"it holds no PEM certificate")),
            Some(Err(error)) => return Err(unusable(&error)),
        };
        let trust = TlsContext::builder().with_trust_store(store).build().map_err(|error| unusable(&error))?;
        Ok(Self { trust, plain: OnceLock::new(), secure: OnceLock::new() })
    }
}

fn builder() -> ConnectorBuilder {
    Connector::builder()
        .sleep_impl(aws_sdk_ec2::config::SharedAsyncSleep::new(TokioSleep))
        .connector_settings(HttpConnectorSettings::builder().connect_timeout(CONNECT_TIMEOUT).build())
        .proxy_config(ProxyConfig::from_env())
        .pool_max_idle_per_host(IDLE_PER_HOST)
}

impl HttpConnector for ConnectionPool {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let secure =
            || builder().tls_provider(Provider::Rustls(CryptoMode::AwsLc)).tls_context(self.trust.clone()).build();
        let connector = if request.uri().starts_with("http://") {
            self.plain.get_or_init(|| builder().build_http())
        } else {
            self.secure.get_or_init(secure)
        };
        connector.call(request)
    }
}

#[derive(Debug)]
struct TokioSleep;

impl aws_sdk_ec2::config::AsyncSleep for TokioSleep {
    fn sleep(&self, duration: Duration) -> aws_sdk_ec2::config::Sleep {
        aws_sdk_ec2::config::Sleep::new(tokio::time::sleep(duration))
    }
}

/// Applies each SDK client's read timeout, which unlike an operation timeout leaves out loading credentials.
#[derive(Debug)]
struct TimedConnector {
    inner: Arc<dyn HttpConnector>,
    slots: Arc<ConcurrencyLimit>,
    limit: Duration,
}

impl HttpConnector for TimedConnector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let inner = Arc::clone(&self.inner);
        let slots = Arc::clone(&self.slots);
        let limit = self.limit;
        HttpConnectorFuture::new(async move {
            // The time limit starts only when the request has a slot.
            slots.run(|| read_whole_reply(inner.call(request), Instant::now() + limit)).await
        })
    }
}

async fn read_whole_reply(reply: HttpConnectorFuture, deadline: Instant) -> Result<HttpResponse, ConnectorError> {
    let late = |elapsed: tokio::time::error::Elapsed| ConnectorError::timeout(elapsed.into());
    let mut response = timeout_at(deadline, reply).await.map_err(late)??;
    let mut stream = ByteStream::new(response.take_body());
    // A buffer that grows by doubling would hold a large reply up to three times over.
    let mut body = Vec::with_capacity(announced_length(&response).min(LONGEST_REPLY));
    loop {
        let extra_time = Duration::from_secs_f64(body.len() as f64 / SLOWEST_BYTES_PER_SECOND);
        match timeout_at(deadline + extra_time, stream.try_next()).await.map_err(late)? {
            Ok(Some(_)) if body.len() > LONGEST_REPLY => {
                return Err(ConnectorError::io("the reply is too long".into()));
            }
            Ok(Some(chunk)) => body.extend_from_slice(&chunk),
            Ok(None) => break,
            Err(error) => return Err(ConnectorError::io(error.into())),
        }
    }
    if response.status().is_success() && is_cut_off(&body) {
        return Err(ConnectorError::io("the reply was cut off".into()));
    }
    *response.body_mut() = body.into();
    Ok(response)
}

fn announced_length(response: &HttpResponse) -> usize {
    let header = response.headers().get("content-length");
    header.and_then(|length| length.parse().ok()).unwrap_or(0)
}

/// Whether an XML reply lacks its closing tag. The SDK's parser would accept it as complete.
fn is_cut_off(body: &[u8]) -> bool {
    let body = body.trim_ascii();
    if !body.starts_with(b"<") {
        return false;
    }
    let mut reader = quick_xml::Reader::from_reader(body);
    loop {
        match reader.read_event() {
            Ok(Event::Start(root)) => {
                let closing_tag = [b"</", root.name().as_ref().as_bytes(), b">"].concat();
                return !body.ends_with(&closing_tag);
            }
            Ok(Event::Empty(_)) => return false,
            Ok(Event::Eof) | Err(_) => return true,
            Ok(_) => {}
        }
    }
}

pub fn client(connector: Arc<dyn HttpConnector>, connections: &ConnectionPools) -> SharedHttpClient {
    let slots = Arc::clone(&connections.slots);
    http_client_fn(move |settings, _| {
        let limit = settings.read_timeout().unwrap_or(Duration::from_secs(20));
        SharedHttpConnector::new(TimedConnector { inner: Arc::clone(&connector), slots: Arc::clone(&slots), limit })
    })
}

/// For a snapshot, which previews payloads but must open no socket.
#[derive(Debug)]
pub struct Disconnected;

impl HttpConnector for Disconnected {
    fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(Err(ConnectorError::io("a snapshot file cannot be used to call AWS".into())))
    }
}
