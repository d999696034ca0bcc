//! A loopback server in front of the stand-in that issues credentials, and records whose keys each request bears.
//!
//! The keys that it issues spell out how they were got, so two clients that show the same key signed in the same way.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

pub const CODE: &str = "493817";
pub const SECRET: &str = "issued-secret";

/// What the gate has seen, and how a test wants it to behave.
#[derive(Default)]
pub struct ProxyState {
    /// The key of each request that is not for credentials.
    pub used: Vec<String>,
    /// How many sessions it has issued.
    pub issued: usize,
    /// How long sessions last, if not as asked.
    pub session_seconds: Option<i64>,
    /// The sessions up to this one are refused as expired.
    pub lapsed: usize,
    /// How far its clock is ahead. Unless that is 0, it refuses every request.
    pub minutes_ahead: i64,
}

#[derive(Clone)]
pub struct CredentialProxy {
    pub url: String,
    stand_in: String,
    state: Arc<Mutex<ProxyState>>,
}

struct ProxyRequest {
    path: String,
    headers: BTreeMap<String, String>,
    body: String,
}

impl ProxyRequest {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let head: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        let body = std::io::read_to_string(reader.take(length)).ok()?;
        Some(Self { path: head.first()?.split(' ').nth(1)?.to_owned(), headers, body })
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    fn is_for_sts(&self) -> bool {
        self.header("authorization").contains("/sts/")
    }

    /// The access key ID that it is signed with.
    fn key(&self) -> &str {
        self.header("authorization").split(['=', '/']).nth(1).unwrap_or_default()
    }

    fn field(&self, name: &str) -> Option<String> {
        let fields = self.path.split_once('?').map_or(&*self.body, |(_, query)| query);
        form_urlencoded::parse(fields.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }
}

/// The temporary credentials that the gate has issued.
struct IssuedSession {
    /// The number of the session.
    token: String,
    expiry: Timestamp,
}

fn sts_refusal(code: &str) -> (u16, String) {
    (400, format!("<ErrorResponse><Error><Code>{code}</Code><Message>refused</Message></Error></ErrorResponse>"))
}

fn ec2_refusal(code: &str) -> (u16, String) {
    let error = format!("<Error><Code>{code}</Code><Message>refused</Message></Error>");
    (400, format!("<Response><Errors>{error}</Errors></Response>"))
}

impl CredentialProxy {
    pub fn before(stand_in: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let gate = Self { url, stand_in: stand_in.trim_start_matches("http://").to_owned(), state: Arc::default() };
        let server = gate.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                std::thread::spawn(move || server.serve(stream));
            }
        });
        gate
    }

    pub fn state(&self) -> MutexGuard<'_, ProxyState> {
        self.state.lock().unwrap()
    }

    fn serve(&self, mut stream: TcpStream) -> Option<()> {
        let (status, body) = self.answer(&ProxyRequest::read(&stream)?)?;
        let now = Timestamp::now() + SignedDuration::from_mins(self.state().minutes_ahead);
        let date = now.strftime("%a, %d %b %Y %H:%M:%S GMT");
        let head =
            format!("HTTP/1.1 {status} X\r\nDate: {date}\r\nConnection: close\r\nContent-Length: {}", body.len());
        write!(stream, "{head}\r\n\r\n{body}").ok()
    }

    fn issue(&self, asked_seconds: i64) -> IssuedSession {
        let mut state = self.state();
        state.issued += 1;
        let seconds = state.session_seconds.unwrap_or(asked_seconds);
        IssuedSession { token: state.issued.to_string(), expiry: Timestamp::now() + SignedDuration::from_secs(seconds) }
    }

    fn answer(&self, request: &ProxyRequest) -> Option<(u16, String)> {
        let action = request.field("Action").unwrap_or_default();
        if self.state().minutes_ahead != 0 {
            return Some(if request.is_for_sts() {
                sts_refusal("SignatureDoesNotMatch")
            } else {
                ec2_refusal("RequestExpired")
            });
        }
        if request.path == "/container" {
            let IssuedSession { token, expiry } = self.issue(3600);
            let keys =
                json!({"AccessKeyId": "CONTAINER", "SecretAccessKey": SECRET, "Token": token, "Expiration": expiry});
            return Some((200, keys.to_string()));
        }
        if request.path.starts_with("/federation/credentials") {
            let IssuedSession { token, expiry } = self.issue(3600);
            let key = format!("SSO.{}.{}", request.field("role_name")?, request.header("x-amz-sso_bearer_token"));
            let keys = json!({
                "accessKeyId": key,
                "secretAccessKey": SECRET,
                "sessionToken": token,
                "expiration": expiry.as_millisecond(),
            });
            return Some((200, json!({"roleCredentials": keys}).to_string()));
        }
        if action.starts_with("AssumeRole") {
            return Some(self.assume(&action, request));
        }

        self.state().used.push(request.key().to_owned());
        let session_number = request.header("x-amz-security-token").parse::<usize>();
        if session_number.is_ok_and(|number| number <= self.state().lapsed) {
            return Some(if request.is_for_sts() {
                sts_refusal("ExpiredToken")
            } else {
                ec2_refusal("RequestExpired")
            });
        }
        self.forward(request)
    }

    /// Passes a request on to the stand-in.
    fn forward(&self, request: &ProxyRequest) -> Option<(u16, String)> {
        let mut stream = TcpStream::connect(&self.stand_in).ok()?;
        let head = format!("Host: test\r\nConnection: close\r\nAuthorization: {}", request.header("authorization"));
        write!(stream, "POST / HTTP/1.1\r\n{head}\r\nContent-Length: {}\r\n\r\n{}", request.body.len(), request.body)
            .ok()?;
        let reply = std::io::read_to_string(stream).ok()?;
        let (head, body) = reply.split_once("\r\n\r\n")?;
        let status = head.split(' ').nth(1)?.parse().ok()?;
        Some((status, body.to_owned()))
    }

    fn assume(&self, action: &str, request: &ProxyRequest) -> (u16, String) {
        let role = request.field("RoleArn").unwrap().rsplit('/').next().unwrap().to_owned();
        let has_mfa = request.field("SerialNumber").is_some() && request.field("TokenCode").as_deref() == Some(CODE);
        if role.starts_with("Guarded") && !has_mfa {
            return sts_refusal("AccessDenied");
        }
        // Each client makes up a name of its own where the profile has none.
        let name = request.field("RoleSessionName").filter(|name| !name.contains('-'));
        let asked = ["WebIdentityToken", "ExternalId", "DurationSeconds"].map(|name| request.field(name));
        let parts = [Some(role), Some(request.key().to_owned()), name].into_iter().chain(asked).flatten();
        let key = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");

        let seconds = request.field("DurationSeconds").map_or(3600, |text| text.parse().unwrap());
        let IssuedSession { token, expiry } = self.issue(seconds);
        let keys = format!(
            "<AccessKeyId>{key}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey>\
             <SessionToken>{token}</SessionToken><Expiration>{expiry:.3}</Expiration>"
        );
        let result = format!("<{action}Result><Credentials>{keys}</Credentials></{action}Result>");
        (200, format!("<{action}Response>{result}</{action}Response>"))
    }
}
