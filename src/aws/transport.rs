//! The HTTP client below the SDK: one connection pool, a time limit on every reply, and `AWS_CA_BUNDLE`.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Connector, ConnectorBuilder};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;

use super::{AwsError, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Loading root certificates takes longer than the first frame may, so each pool is built when first needed.
#[derive(Debug)]
pub struct Network {
    trust: TlsContext,
    plain: OnceLock<Connector>,
    secure: OnceLock<Connector>,
}

impl Network {
    pub fn new() -> Result<Self, AwsError> {
        let unusable = |cause: &dyn std::fmt::Display| {
            AwsError::new(ErrorKind::Setup, format!("AWS_CA_BUNDLE cannot be used: {cause}"))
        };
        let store = match std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()).map(std::fs::read) {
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
}

impl HttpConnector for Network {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let secure =
            || builder().tls_provider(Provider::Rustls(CryptoMode::AwsLc)).tls_context(self.trust.clone()).build();
        match request.uri().starts_with("http://") {
            true => self.plain.get_or_init(|| builder().build_http()).call(request),
            false => self.secure.get_or_init(secure).call(request),
        }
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
struct Timed {
    inner: Arc<dyn HttpConnector>,
    limit: Duration,
}

impl HttpConnector for Timed {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let reply = tokio::time::timeout(self.limit, self.inner.call(request));
        HttpConnectorFuture::new(async move {
            reply.await.unwrap_or_else(|elapsed| Err(ConnectorError::timeout(elapsed.into())))
        })
    }
}

pub fn client(connector: Arc<dyn HttpConnector>) -> SharedHttpClient {
    http_client_fn(move |settings, _| {
        let limit = settings.read_timeout().unwrap_or(Duration::from_secs(20));
        SharedHttpConnector::new(Timed { inner: Arc::clone(&connector), limit })
    })
}

/// For a snapshot, which previews payloads but must open no socket.
#[derive(Debug)]
pub struct Disconnected;

impl HttpConnector for Disconnected {
    fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(Err(ConnectorError::io("a snapshot has no connection".into())))
    }
}
