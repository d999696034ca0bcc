//! What the unit tests share: a session on a stand-in with a temporary home, and seeded random rules.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use tempfile::TempDir;

use crate::aws::{Pacing, RequestLog, Target};
use crate::demo::{Account, Fault, FaultKind, Reply, StandIn};
use crate::engine::{Changeset, Stager};
use crate::model::line::{Names, RuleLine};
use crate::model::{Group, GroupId, LiveRule, Problem, Rule, RuleId, Snapshot};
use crate::store::Folders;
use crate::store::config::Config;
use crate::workflow::{
    Applied, Consent, Destination, Environment, Failure, Options, Prepared, Report, Selection, Session, Source, Stop,
    Wants,
};

pub fn rule(line: &str) -> Rule {
    let names = Names { snapshot: &Snapshot::default(), my_ip: None };
    RuleLine::parse(line).unwrap().rules(&Group::default(), &names).unwrap().remove(0)
}

pub fn group_of(id: &str, rules: impl IntoIterator<Item = Rule>) -> Group {
    let live =
        rules.into_iter().enumerate().map(|(index, rule)| LiveRule::new(RuleId::new(format!("sgr-{index:08}")), rule));
    Group { id: GroupId::new(id), name: id.to_owned(), ..Group::default() }.with_rules(live.collect())
}

/// Compares a page with what the program generates. `UPDATE_DOCS=1` rewrites it.
pub fn assert_generated(path: &str, expected: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == expected,
        "{} is out of date; run UPDATE_DOCS=1 cargo test",
        path.display()
    );
}

/// A seed for one VPC with these groups, each given as its name, extra keys and rule lines.
pub fn seed(region_keys: &str, groups: &[(&str, &str, Vec<String>)]) -> String {
    let mut seed = format!(
        r#"[eu-west-1]
        {region_keys}
        vpcs = [{{ id = "vpc-00000001", name = "main", cidr = "10.0.0.0/16" }}]
        prefix_lists = [
          {{ id = "pl-00000001", name = "offices", max_entries = 2, entries = ["10.0.0.0/30", "10.0.0.6/31"] }},
          {{ id = "pl-00000002", name = "roomy", max_entries = 40, entries = ["192.0.2.0/25", "198.51.100.0/25"] }},
          {{ id = "pl-00000003", name = "anyone", max_entries = 1, entries = ["0.0.0.0/0"] }},
        ]
        "#
    );
    for (name, keys, rules) in groups {
        seed += &format!("[[eu-west-1.group]]\nname = {name:?}\ndescription = \"test\"\n{keys}\nrules = {rules:?}\n");
    }
    seed
}

pub fn lines(lines: &[&str]) -> Vec<String> {
    lines.iter().map(ToString::to_string).collect()
}

pub struct Rig {
    pub session: Session,
    pub stand_in: Arc<StandIn>,
    pub home: TempDir,
}

impl Rig {
    pub async fn new(account: Account) -> Self {
        let (home, stand_in) = (TempDir::new().unwrap(), Arc::new(StandIn::new(account)));
        let environment = Environment {
            folders: Folders::at(home.path(), home.path(), home.path()),
            config: Config::default(),
            log: RequestLog::default(),
            pacing: Pacing {
                first_wait: Duration::ZERO,
                read_back: Duration::ZERO,
                reply_timeout: Duration::from_millis(40),
            },
        };
        let options = Options {
            environment: Arc::new(environment),
            source: Source::Demo(Arc::clone(&stand_in)),
            target: Target::default(),
            read_only: false,
        };
        Self { session: Session::open(options).await.unwrap(), stand_in, home }
    }

    pub async fn seeded(seed: &str) -> Self {
        Self::new(Account::from_seed(seed, Timestamp::now()).unwrap()).await
    }

    pub async fn with_groups(groups: &[(&str, &[&str])]) -> Self {
        Self::seeded(&seed("", &groups.iter().map(|(name, rules)| (*name, "", lines(rules))).collect::<Vec<_>>())).await
    }

    pub async fn snapshot(&self) -> Snapshot {
        self.session.load(&Wants::everything()).await.unwrap()
    }

    pub async fn group_id(&self, name: &str) -> GroupId {
        self.session.load(&Wants::rules()).await.unwrap().find_group(name).unwrap().id.clone()
    }

    pub async fn rules(&self, group: &str) -> Vec<String> {
        let snapshot = self.snapshot().await;
        let group = snapshot.find_group(group).unwrap();
        group.plain_rules().map(|rule| crate::present::review::rule_text(rule, &group.id, &snapshot)).collect()
    }

    /// Every group and rule with its tags, by name, so that it compares across changes of ID.
    pub async fn state(&self) -> BTreeSet<String> {
        state_of(&self.session.load(&Wants::rules()).await.unwrap())
    }

    /// The writes received, without dry runs.
    pub fn writes(&self) -> Vec<String> {
        self.stand_in.writes().into_iter().filter(|body| !body.contains("DryRun=true")).collect()
    }

    pub fn actions(&self) -> Vec<String> {
        self.writes().iter().map(|body| body[7..body.find('&').unwrap()].to_owned()).collect()
    }

    pub fn inject(&self, on: &str, kind: FaultKind, skip: usize, times: usize) {
        self.stand_in.inject(Fault { on: on.to_owned(), kind, skip, times });
    }

    /// Sends a body as someone else would.
    pub fn outside(&self, body: &str) {
        let Reply::Http(status, reply) = self.stand_in.handle("", body) else { panic!("no reply") };
        assert_eq!(status, 200, "{body}: {reply}");
    }

    pub async fn draft(&self) -> Changeset {
        self.session.workspace().await.unwrap().scope.draft().load().unwrap().changeset
    }

    pub async fn stage(&self, stage: impl FnOnce(&mut Stager) -> Result<(), Problem>) -> Result<Vec<String>, Failure> {
        let read = self.session.read(&Wants::to_edit_any()).await?;
        Ok(self.session.stage(read, Destination::Draft, stage).await?.notes)
    }

    pub async fn add(&self, group: &str, line: &str) -> Result<Vec<String>, Failure> {
        self.stage(|stager| stager.add_line(&id(stager, group), &RuleLine::parse(line)?, None, None)).await
    }

    /// Edits the rule that `old` names into `new`, or removes it.
    pub async fn change(&self, group: &str, old: &str, new: Option<&str>) -> Result<Vec<String>, Failure> {
        self.stage(|stager| {
            let group = id(stager, group);
            let key = stager.rules_of(&group, &RuleLine::parse(old)?, None)?.remove(0).key;
            let row = stager
                .rows(stager.snapshot().group(&group).unwrap())
                .iter()
                .find(|row| row.rule.key == key)
                .unwrap()
                .id();
            match new {
                Some(new) => stager.update_line(&group, &row, &RuleLine::parse(new)?, None),
                None => stager.remove(&group, &row),
            }
        })
        .await
    }

    pub async fn plan(&self) -> Prepared {
        self.session.prepare(&self.draft().await, Selection::Staged).await.unwrap()
    }

    pub async fn codes(&self) -> Vec<String> {
        self.plan()
            .await
            .assessment
            .findings
            .iter()
            .map(|finding| format!("{} {}", finding.severity, finding.code))
            .collect()
    }

    pub async fn send(&self, prepared: Prepared, consent: Consent) -> Report {
        let approved = prepared.approve(Consent { accepts_risk: true, is_unattended: true, ..consent }).unwrap();
        match self.session.apply(approved, &|_| (), &Stop::default()).await.unwrap() {
            Applied::Ran(report) => *report,
            Applied::NeedsReview(_) => panic!("the plan changed"),
        }
    }

    pub async fn apply(&self) -> Report {
        self.send(self.plan().await, Consent::default()).await
    }

    pub async fn stage_undo(&self, run: &str) {
        let run = self.session.workspace().await.unwrap().find_run(Some(run)).unwrap();
        self.session.stage_undo(&run, Destination::Draft).await.unwrap();
    }
}

pub fn id(stager: &Stager, name: &str) -> GroupId {
    stager.snapshot().find_group(name).unwrap().id.clone()
}

pub fn state_of(snapshot: &Snapshot) -> BTreeSet<String> {
    let of_group = |group: &Group| {
        let rules = group.plain_rules().map(|rule| {
            format!("{}: {} [{}]", group.name, crate::present::review::rule_text(rule, &group.id, snapshot), rule.tags)
        });
        rules.chain([format!("{} [{}]", group.name, group.tags)]).collect::<Vec<_>>()
    };
    snapshot.groups().flat_map(of_group).collect()
}

/// A rule line from a space so small that rules often overlap: ports 1 to 4, and 10.0.0.0/29.
pub fn random_line(rng: &mut Rng, other_peers: &[&str]) -> String {
    let (low, high) = (rng.u8(1..=4), rng.u8(1..=4));
    let traffic = match rng.u8(..10) {
        0 => "all".to_owned(),
        1 => rng.choice(["icmp all", "icmp 8", "icmp 3/4", "esp"]).unwrap().to_owned(),
        2 => format!("udp {low}"),
        _ => format!("tcp {}-{}", low.min(high), low.max(high)),
    };
    let host_bits = rng.u8(..=3);
    let peer = match rng.choice(other_peers).filter(|_| rng.u8(..3) == 0) {
        Some(peer) => (*peer).to_owned(),
        None => format!("10.0.0.{}/{}", rng.u8(..8) >> host_bits << host_bits, 32 - host_bits),
    };
    let description =
        rng.choice(["", "", " \"a\"", " \"R&D + ops=1\"", " \"=SUM(1,2); -x\"", " \"${x} $(y)\""]).unwrap();
    format!("{} {traffic} {peer}{description}", if rng.u8(..4) == 0 { "out" } else { "in" })
}

/// Lines with distinct identities.
pub fn random_lines(rng: &mut Rng, most: usize, other_peers: &[&str]) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let lines = (0..rng.usize(..=most)).map(|_| random_line(rng, other_peers));
    lines.filter(|line| seen.insert(line.split(" \"").next().unwrap().to_owned())).collect()
}

/// One packet of the small space, tested against rules without any of the product's own arithmetic.
#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub protocol: u8,
    /// Type and code, for ICMP.
    pub port: (i32, i32),
    pub address: std::net::IpAddr,
}

pub fn packets() -> Vec<Packet> {
    let ports = (0..=5).flat_map(|port| [(6, (port, port)), (17, (port, port))]);
    let kinds: Vec<_> = ports.chain([(1, (8, 0)), (1, (3, 4)), (1, (3, 0)), (50, (0, 0)), (47, (0, 0))]).collect();
    let addresses = (0..=8).map(|last| std::net::IpAddr::from([10, 0, 0, last]));
    addresses
        .flat_map(|address| kinds.iter().map(move |&(protocol, port)| Packet { protocol, port, address }))
        .collect()
}

impl Packet {
    pub fn is_carried_by(&self, traffic: crate::model::Traffic) -> bool {
        match (traffic.protocol_number(), traffic.wire_ports()) {
            (None, _) => true,
            (Some(protocol), _) if protocol != self.protocol => false,
            (Some(1), Some((kind, code))) => [-1, self.port.0].contains(&kind) && [-1, self.port.1].contains(&code),
            (_, ports) => ports.is_none_or(|(from, to)| (from..=to).contains(&self.port.0)),
        }
    }

    pub fn is_admitted_by(&self, rule: &Rule, snapshot: &Snapshot) -> bool {
        self.is_carried_by(rule.key.traffic)
            && snapshot.nets_of(&rule.key.peer).unwrap_or_default().iter().any(|net| net.contains(&self.address))
    }
}

/// The run in the version 1 fixture.
pub fn stored_run() -> crate::store::Run {
    let (home, account) = (TempDir::new().unwrap(), crate::model::AccountId::new("111122223333"));
    let folder = home.path().join("sgtui/111122223333-eu-west-1/runs");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("1.jsonl"), include_str!("../tests/fixtures/v1/runs/1.jsonl")).unwrap();
    Folders::at(home.path(), home.path(), home.path()).scope(&account, "eu-west-1", None).runs().read("1").unwrap()
}
