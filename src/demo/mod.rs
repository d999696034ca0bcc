//! A strict stand-in for EC2 that sits below the SDK, as its HTTP client.
//!
//! It sees the real request bodies and refuses what EC2 is known to refuse. It shares no logic with the
//! engine, so tests can check one against the other.

mod account;
mod balancers;
mod describe;
mod fault;
mod form;
mod groups;
mod lists;
mod network;
mod org;
mod routing;
mod rules;
mod seed;
pub mod serve;
mod services;
mod synthetic;
mod synthetic_network;
mod tags;
mod traffic;
mod trail;
mod xml;

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use account::FakeAccount;
pub use account::FakeRegion;
#[cfg(test)]
pub use account::{FakeAcl, FakeAclEntry, FakeGroup, FakeInterface, FakePrefixList, FakeRule, FakeVpc};
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
#[cfg(test)]
pub use balancers::{FakeBalancer, FakeListener, FakeTargetGroup};
use bytes::Bytes;
pub use fault::{FaultKind, InjectedFault};
use form::{Refusal, RequestForm, SigningScope};
use http_body_util::StreamBody;
use http_body_util::combinators::BoxBody;
#[cfg(test)]
pub use routing::{
    FakeAttachment, FakeNatGateway, FakePeering, FakeRoute, FakeRouteTable, FakeSubnet, FakeTransitGateway,
};

use crate::clock::Clock;
#[cfg(test)]
pub use services::{FakeServiceKind, FakeServiceUse};
pub use synthetic::SyntheticSize;
pub use traffic::flow_log;

/// Terraform's files for some of the demo's groups, by their names.
pub const CODE: &[(&str, &str)] = &[
    ("main.tf", include_str!("../../assets/demo/terraform/main.tf")),
    ("terraform.tfstate", include_str!("../../assets/demo/terraform/state.json")),
];

pub const HOME_REGION: &str = "eu-west-1";
pub const DEMO_SESSION: &str = "demo";
const MY_ADDRESS: &str = "203.0.113.77";

/// These have the error format of AWS's query protocol, from which EC2's differs.
const OTHER_XML_ACTIONS: [&str; 4] =
    ["AssumeRole", "DescribeLaunchConfigurations", "DescribeAutoScalingGroups", "DescribeDBInstances"];

/// What the stand-in does with a request.
pub enum FakeReply {
    Http(u16, String),
    /// The connection drops.
    Dropped,
    /// No reply ever comes.
    Silence,
    /// The reply comes a byte a second, for ever.
    Drip,
}

/// The fake AWS: an account, and the faults to inject into its replies.
#[derive(Debug, Default)]
pub struct StandIn {
    state: Mutex<StandInState>,
    /// Where the account lives between commands.
    file: Option<PathBuf>,
    #[cfg(test)]
    pub observer: std::sync::OnceLock<WriteObserver>,
}

/// A callback for tests. After each write it gets the account's name, the request body and the resulting region.
#[cfg(test)]
pub struct WriteObserver(pub Box<ObserverFn>);
#[cfg(test)]
type ObserverFn = dyn Fn(&str, &str, &FakeRegion) + Send + Sync;

#[cfg(test)]
impl std::fmt::Debug for WriteObserver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Witness")
    }
}

#[derive(Debug, Default)]
struct StandInState {
    account: FakeAccount,
    faults: Vec<InjectedFault>,
    lagging: Option<StaleView>,
    writes: Vec<String>,
    requests: u64,
    /// Without one, calls leave no trail.
    clock: Option<Clock>,
}

/// What reads show while they lag behind a write.
#[derive(Debug)]
struct StaleView {
    /// The region as it was before the write.
    region: FakeRegion,
    /// The action that would show the write.
    read: &'static str,
    /// How many more of those reads are stale.
    reads_left: usize,
}

impl StandIn {
    pub fn new(account: FakeAccount) -> Self {
        Self { state: Mutex::new(StandInState { account, ..StandInState::default() }), ..Self::default() }
    }

    /// The demo account, kept in `file` once it is changed.
    pub fn stored_in(file: PathBuf, clock: Clock) -> Self {
        let stand_in = Self { file: Some(file), ..Self::new(FakeAccount::demo(clock.wall())) };
        stand_in.keep_trail(clock);
        // Request IDs must not repeat from one command to the next.
        stand_in.state().requests = fastrand::u64(..1 << 47);
        stand_in
    }

    pub fn is_stored(&self) -> bool {
        self.file.is_some()
    }

    pub fn keep_trail(&self, clock: Clock) {
        self.state().clock = Some(clock);
    }

    fn state(&self) -> MutexGuard<'_, StandInState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The number and the name of each account.
    pub fn accounts(&self) -> Vec<(String, String)> {
        self.state().account.all().map(|account| (account.id.clone(), account.name.clone())).collect()
    }

    pub fn inject(&self, fault: InjectedFault) {
        self.state().faults.push(fault);
    }

    pub fn clear_faults(&self) {
        self.state().faults.clear();
    }

    /// The body of every request but the reads, dry runs and refused ones included.
    pub fn writes(&self) -> Vec<String> {
        self.state().writes.clone()
    }

    /// The home region as it really is.
    #[cfg(test)]
    pub fn truth(&self) -> FakeRegion {
        self.state().account.regions[HOME_REGION].clone()
    }

    /// Changes the home region as AWS's other services would.
    #[cfg(test)]
    pub fn change(&self, change: impl FnOnce(&mut FakeRegion)) {
        change(self.state().account.regions.get_mut(HOME_REGION).unwrap());
    }

    /// Answers every read from `view`, or with `None` from the truth again.
    #[cfg(test)]
    pub fn lag(&self, view: Option<FakeRegion>) {
        self.state().lagging = view.map(|region| StaleView { region, read: "", reads_left: usize::MAX });
    }

    /// The home region of any account, as it really is.
    #[cfg(test)]
    pub fn truth_of(&self, account: &str) -> FakeRegion {
        self.state().account.all().find(|own| own.name == account).unwrap().regions[HOME_REGION].clone()
    }

    /// The account and the region are those of the request's signature.
    pub fn handle(&self, authorization: &str, body: &str) -> FakeReply {
        let scope = &SigningScope::of(authorization);
        let mut state = self.state();
        let Some(file) = &self.file else {
            let reply = state.handle(scope, body);
            #[cfg(test)]
            if let Some(WriteObserver(see)) = self.observer.get()
                && state.writes.last().is_some_and(|last| last == body)
            {
                let account = state.account.of_key(scope.key_id);
                see(&account.name, body, &account.regions[scope.region]);
            }
            return reply;
        };
        state.handle_with_file(file, scope, body).unwrap_or_else(|error| {
            let cause = format!("the demo account in {} is unusable ({error}); run sgtui --demo reset", file.display());
            state.refuse(&Refusal::new("DemoUnusable", cause))
        })
    }
}

impl StandInState {
    fn handle_with_file(&mut self, file: &std::path::Path, scope: &SigningScope, body: &str) -> io::Result<FakeReply> {
        let folder = file.parent().unwrap_or(file);
        std::fs::create_dir_all(folder)?;
        let lock = File::create(file.with_extension("lock"))?;
        lock.lock()?;

        let is_kept = file.exists();
        if is_kept {
            let stored = FakeAccount::from_json(&std::fs::read(file)?)?;
            let seeded = std::mem::replace(&mut self.account, stored);
            self.account.add_missing_routes(&seeded);
            // Version 1 kept one account.
            if self.account.members.is_empty() {
                self.account.name = seeded.name;
                self.account.members = seeded.members;
            }
        }

        let writes_before = self.writes.len();
        let regions = self.account.all().flat_map(|account| account.regions.values());
        let was_busy = regions.flat_map(|region| &region.prefix_lists).any(|list| list.pending.is_some());
        let reply = self.handle(scope, body);
        // Saving at the first read fixes the demo's expiry times, which count from then.
        if !is_kept || was_busy || self.writes.len() > writes_before {
            let new = tempfile::NamedTempFile::new_in(folder)?;
            std::fs::write(&new, serde_json::to_vec(&self.account)?)?;
            new.persist(file)?;
        }
        Ok(reply)
    }

    fn handle(&mut self, scope: &SigningScope, body: &str) -> FakeReply {
        self.requests += 1;
        let form = RequestForm::parse(scope.service, body);
        if !form.is_read() {
            self.writes.push(body.to_owned());
        }

        let fault = fault::due(&mut self.faults, &form, [&self.account.of_key(scope.key_id).name, scope.region]);
        if let Some(refusal) = fault.and_then(FaultKind::refusal) {
            return self.refuse_as(&form, &refusal);
        }
        match fault {
            Some(FaultKind::LoseRequest) => return FakeReply::Dropped,
            Some(FaultKind::HangBefore) => return FakeReply::Silence,
            Some(FaultKind::DoNothing) => return self.succeed(&form, "<return>true</return>"),
            Some(FaultKind::StaleReads(reads)) => {
                let before = self.account.of_key(scope.key_id).regions.get(scope.region).cloned();
                self.lagging = before.map(|region| StaleView { region, read: form.shown_by(), reads_left: reads });
            }
            _ => {}
        }

        let reply = match self.answer_and_record(scope, &form) {
            Ok(content) => self.succeed(&form, &content),
            Err(refusal) => self.refuse_as(&form, &refusal),
        };
        match fault {
            Some(FaultKind::LoseReply) => FakeReply::Dropped,
            Some(FaultKind::HangAfter) => FakeReply::Silence,
            Some(FaultKind::Drip) => FakeReply::Drip,
            Some(FaultKind::CutOff) => match reply {
                FakeReply::Http(status, body) => FakeReply::Http(status, cut_off(&body).to_owned()),
                other => other,
            },
            Some(FaultKind::FailAfter) => self.refuse(&Refusal::internal()),
            _ => reply,
        }
    }

    fn answer_and_record(&mut self, scope: &SigningScope, form: &RequestForm) -> Result<String, Refusal> {
        let now = match self.clock {
            Some(clock) if !form.is_read() => Some(clock.wall()),
            _ => None,
        };
        let id = self.request_id();
        let group = |region: &FakeRegion| region.groups.get(form.get("GroupId")?).cloned();
        let before = self.account.of_key(scope.key_id).regions.get(scope.region).and_then(group);
        let answer = self.answer(scope, form);
        if let Some(now) = now
            && let Some(region) = self.account.of_key(scope.key_id).regions.get_mut(scope.region)
        {
            match before.filter(|_| form.action() != "DeleteSecurityGroup") {
                Some(before) => trail::record(region, &before, form, answer.as_ref().err(), id, now),
                None => trail::record_other(region, form, answer.as_ref().err(), id, now),
            }
        }
        answer
    }

    fn answer(&mut self, scope: &SigningScope, form: &RequestForm) -> Result<String, Refusal> {
        match form.action() {
            "AssumeRole" => return org::assume_role(&self.account, form),
            "ListAccounts" => return org::list_accounts(self.account.of_key(scope.key_id), form),
            _ => {}
        }
        let account = self.account.of_key(scope.key_id);
        let name = scope.region;
        let regions: Vec<String> = account.regions.keys().cloned().collect();
        let Some(region) = account.regions.get_mut(name) else {
            return Err(Refusal::new(
                "InvalidParameterValue",
                format!("this account of the demo has only the regions {}", regions.join(", ")),
            ));
        };

        if form.action() == "LookupEvents" {
            return trail::look_up(region, &account.id, form, self.clock.map(|clock| clock.wall()));
        }
        if form.action() == "GetFunctionConfiguration" {
            return services::function_configuration(region, form);
        }
        if balancers::ACTIONS.contains(&form.action()) {
            return balancers::answer(region, form);
        }
        if let Some(reply) = services::answer(region, form) {
            return Ok(reply);
        }
        if form.is_read() {
            let is_first_page = form.get("NextToken").is_none();
            if is_first_page && form.action() == "DescribeManagedPrefixLists" {
                lists::advance(region);
            }
            if is_first_page
                && let Some(stale) = &mut self.lagging
                && form.action() == stale.read
            {
                if stale.reads_left == 0 {
                    self.lagging = None;
                } else {
                    stale.reads_left -= 1;
                }
            }
            let view = self.lagging.as_ref().map_or(&*region, |stale| &stale.region);
            return describe::answer(view, &account.id, &regions, form);
        }

        if form.is_dry_run() {
            return Err(Refusal::new("DryRunOperation", "Request would have succeeded, but DryRun flag is set."));
        }
        match form.action() {
            "CreateSecurityGroup" | "DeleteSecurityGroup" => groups::write(region, &account.id, form),
            "CreateTags" | "DeleteTags" => tags::write(region, &account.id, form),
            "CreateManagedPrefixList" | "ModifyManagedPrefixList" | "DeleteManagedPrefixList" => {
                lists::write(region, &account.id, form)
            }
            "ModifyNetworkInterfaceAttribute" => network::set_groups(region, form),
            "CreateNetworkAclEntry" | "DeleteNetworkAclEntry" => network::write_acl_entry(region, form),
            _ => rules::write(region, &account.id, form),
        }
    }

    fn request_id(&self) -> String {
        format!("de300000-0000-4000-8000-{:012x}", self.requests)
    }

    fn succeed(&self, form: &RequestForm, content: &str) -> FakeReply {
        if form.is_json() {
            return FakeReply::Http(200, content.to_owned());
        }
        let action = form.action();
        let id = self.request_id();
        let body = format!(
            "<{action}Response xmlns=\"http://ec2.amazonaws.com/doc/2016-11-15/\">{content}<requestId>{id}</requestId></{action}Response>"
        );
        FakeReply::Http(200, body)
    }

    /// In the protocol of the request's service.
    fn refuse_as(&self, form: &RequestForm, refusal: &Refusal) -> FakeReply {
        match form.action() {
            _ if form.is_json() => FakeReply::Http(
                refusal.status(),
                serde_json::json!({"__type": refusal.code, "message": refusal.message}).to_string(),
            ),
            action if OTHER_XML_ACTIONS.contains(&action) || balancers::ACTIONS.contains(&action) => {
                let mut error = xml::Xml::default();
                error.nest("ErrorResponse", |xml| {
                    xml.nest("Error", |xml| {
                        xml.field("Code", refusal.code).field("Message", &refusal.message);
                    });
                });
                FakeReply::Http(refusal.status(), error.finish())
            }
            _ => self.refuse(refusal),
        }
    }

    fn refuse(&self, refusal: &Refusal) -> FakeReply {
        let mut error = xml::Xml::default();
        error.field("Code", refusal.code).field("Message", &refusal.message);
        let error = error.finish();
        let id = self.request_id();
        FakeReply::Http(
            refusal.status(),
            format!("<Response><Errors><Error>{error}</Error></Errors><RequestID>{id}</RequestID></Response>"),
        )
    }
}

/// A reply up to the end of its first item, or up to its request ID if it has no item.
fn cut_off(body: &str) -> &str {
    let start = body.split_inclusive("</item>").next().unwrap_or_default();
    start.split("<requestId>").next().unwrap_or_default()
}

/// EC2 repeats the request ID in a header, where the SDK looks for it.
fn request_id_in(reply: &str) -> Option<&str> {
    let (before, _) = reply.rsplit_once("</requestId>").or_else(|| reply.rsplit_once("</RequestID>"))?;
    before.rsplit('>').next()
}

fn drip() -> BoxBody<Bytes, Infallible> {
    let byte = |()| async {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        Some((Ok(hyper::body::Frame::data(Bytes::from_static(b" "))), ()))
    };
    BoxBody::new(StreamBody::new(futures_util::stream::unfold((), byte)))
}

impl HttpConnector for StandIn {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let body = form::body_of(request.uri(), request.body().bytes().unwrap_or_default());
        let reply = match request.headers().get("authorization") {
            Some(authorization) => self.handle(authorization, &body),
            None => FakeReply::Http(200, MY_ADDRESS.to_owned()),
        };
        HttpConnectorFuture::new(async move {
            let (status, body) = match reply {
                FakeReply::Http(status, body) => (status, body),
                FakeReply::Dropped => return Err(ConnectorError::io("connection reset".into())),
                FakeReply::Silence => std::future::pending().await,
                FakeReply::Drip => {
                    return Ok(HttpResponse::new(hyper::StatusCode::OK.into(), SdkBody::from_body_1_x(drip())));
                }
            };
            let id = request_id_in(&body).unwrap_or_default().to_owned();
            let status = status.try_into().map_err(|_| ConnectorError::io("bad status".into()))?;
            let mut response = HttpResponse::new(status, body.into());
            response.headers_mut().insert("x-amzn-requestid", id);
            Ok(response)
        })
    }
}
