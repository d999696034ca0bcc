//! The plain, unsigned requests: one's own address, and a published list of ranges.

use std::net::IpAddr;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_types::byte_stream::ByteStream;
use url::{Host, Url};

use super::Aws;
use super::error::root_cause;
use super::transport::ConnectionPool;
use crate::model::{AwsError, ErrorKind, Problem, refuse};

const MOST_REDIRECTS: usize = 5;

/// A URL whose reply cannot be forged on the way: https, or http on loopback.
#[derive(Clone, Debug)]
pub struct SafeUrl(Url);

/// Where a URL may use http instead of https.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PlainHttp {
    OnLoopback,
    Never,
}

impl SafeUrl {
    /// No message repeats the text, which may hold a secret.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let url = Url::parse(text).map_err(|error| Problem::new(format!("the source is not a valid URL: {error}")))?;
        Self::checked(url, PlainHttp::OnLoopback)
    }

    fn checked(url: Url, plain_http: PlainHttp) -> Result<Self, Problem> {
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let is_allowed_http = url.scheme() == "http" && is_loopback && plain_http == PlainHttp::OnLoopback;
        if url.scheme() != "https" && !is_allowed_http {
            refuse!(
                "the URL must start with https://. With plain http, anyone on the network could add an address \
                 to the list"
            );
        }
        if !url.username().is_empty() || url.password().is_some() {
            refuse!(
                "sgtui does not send a user name or password to a source. Download the list yourself, pipe it \
                 in, and give - as the source"
            );
        }
        Ok(Self(url))
    }

    /// The host and the path.
    pub fn place(&self) -> String {
        format!("{}{}", self.0.host_str().unwrap_or_default(), self.0.path().trim_end_matches('/'))
    }

    pub fn query(&self) -> Option<&str> {
        self.0.query()
    }

    /// The body, or its start if it has over `most` bytes. It sets no time limit of its own.
    pub async fn fetch(&self, most: usize) -> Result<Vec<u8>, Problem> {
        let network = ConnectionPool::new(None).map_err(|error| Problem::new(error.message))?;
        let mut url = self.0.clone();
        for _ in 0..=MOST_REDIRECTS {
            let response = get(&network, url.as_str()).await.map_err(Problem::new)?;
            let next = response.headers().get("location").and_then(|location| url.join(location).ok());
            url = match (response.status().as_u16(), next) {
                (200, _) => return body(response, most).await.map_err(Problem::new),
                (300..400, Some(next)) => {
                    let plain_http = if url.scheme() == "http" { PlainHttp::OnLoopback } else { PlainHttp::Never };
                    Self::checked(next, plain_http).map_err(|problem| problem.at("it redirects"))?.0
                }
                (status, _) => refuse!("the answer was HTTP {status}"),
            };
        }
        refuse!("it redirects more than {MOST_REDIRECTS} times")
    }
}

async fn get(connector: &dyn HttpConnector, url: &str) -> Result<HttpResponse, String> {
    let mut request = HttpRequest::get(url).map_err(|error| error.to_string())?;
    // GitHub refuses a request without one.
    request.headers_mut().insert("user-agent", concat!("sgtui/", env!("CARGO_PKG_VERSION")));
    connector.call(request).await.map_err(|error| root_cause(&error))
}

async fn body(mut response: HttpResponse, most: usize) -> Result<Vec<u8>, String> {
    let mut stream = ByteStream::new(response.take_body());
    let mut bytes = Vec::new();
    while bytes.len() <= most
        && let Some(chunk) = stream.try_next().await.map_err(|error| root_cause(&error))?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

impl Aws {
    /// Asks a what-is-my-address service.
    pub async fn my_address(&self, url: &str) -> Result<IpAddr, AwsError> {
        let started = std::time::Instant::now();
        let ask = async {
            let response = get(&*self.connector, url).await?;
            let is_success = response.status().is_success();
            let bytes = body(response, 256).await?;
            match String::from_utf8_lossy(&bytes).trim().parse() {
                Ok(address) if is_success => Ok(address),
                _ => Err("the answer was not an IP address".to_owned()),
            }
        };
        let answer = tokio::time::timeout(Duration::from_secs(5), ask)
            .await
            .unwrap_or_else(|_| Err("no answer in time".to_owned()));
        self.log.record("myip", if answer.is_ok() { "ok" } else { "failed" }, started.elapsed(), None, None);
        answer.map_err(|cause| {
            AwsError::new(
                ErrorKind::Unreachable,
                format!(
                    "sgtui could not get your public address from {url} ({cause}). Write the address instead of \
                     myip, or set myip_url in the config"
                ),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for text in ["https://example.com/a", "http://127.0.0.1:80/", "http://[::1]/", "http://localhost/"] {
            assert!(SafeUrl::parse(text).is_ok(), "{text}");
        }
        let unsafe_ones = [
            "http://example.com/",
            "http://localhost.example.com/",
            "http://127.0.0.1@example.com/",
            "https://a:b@example.com/",
            "ftp://127.0.0.1/",
        ];
        for text in unsafe_ones {
            assert!(SafeUrl::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn https_cannot_redirect_to_loopback_http() {
        assert!(SafeUrl::checked(Url::parse("http://127.0.0.1/").unwrap(), PlainHttp::Never).is_err());
    }
}
