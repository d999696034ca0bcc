//! A security group, and the marks that automation leaves on one.

use super::{AccountId, Direction, GroupId, Known, LiveRule, Rule, RuleId, RuleKey, Tags, VpcId};

/// A security group. Its rules are sorted by identity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Group {
    pub id: GroupId,
    pub name: String,
    pub description: String,
    pub vpc: Option<VpcId>,
    pub owner: Option<AccountId>,
    pub tags: Tags,
    pub max_rules: Option<u32>,
    pub rules: Known<Vec<LiveRule>>,
}

impl Group {
    /// How the name of an isolation group starts.
    pub const ISOLATION: &str = "sgtui-isolated-";
    /// Ends what stands for a name that a Terraform plan does not know yet.
    pub const NAME_IS_UNKNOWN: &str = " (name not known yet)";

    /// Sorts the rules, since EC2 returns them in no particular order, and drops the group's own account from peers.
    pub fn with_rules(self, mut rules: Vec<LiveRule>) -> Self {
        for live in &mut rules {
            if live.rule.peer_account == self.owner {
                live.rule.peer_account = None;
            }
        }
        rules.sort_unstable_by(|a, b| (&a.rule.key, &a.id).cmp(&(&b.rule.key, &b.id)));
        rules.shrink_to_fit();
        Self { rules: Known::Read(rules), ..self }
    }

    pub fn live_rules(&self) -> &[LiveRule] {
        self.rules.get().map_or(&[], Vec::as_slice)
    }

    pub fn plain_rules(&self) -> impl Iterator<Item = &Rule> + Clone {
        self.live_rules().iter().map(|live| &live.rule)
    }

    /// `None` if the rules were not read.
    pub fn rule_count(&self, direction: Direction) -> Option<usize> {
        let rules = self.rules.get()?;
        let inbound = rules.partition_point(|live| live.rule.key.direction == Direction::In);
        Some(direction.pick(inbound, rules.len() - inbound))
    }

    pub fn rule(&self, id: &RuleId) -> Option<&LiveRule> {
        self.live_rules().iter().find(|live| live.id == *id)
    }

    /// More than one only where EC2 kept the host bits of a CIDR.
    pub fn rules_with_key<'a>(&'a self, key: &RuleKey) -> &'a [LiveRule] {
        let rules = self.live_rules();
        let start = rules.partition_point(|live| live.rule.key < *key);
        let length = rules[start..].iter().take_while(|live| live.rule.key == *key).count();
        &rules[start..start + length]
    }

    /// The rule with this identity. Of several, it is the one without host bits.
    pub fn rule_with_key(&self, key: &RuleKey) -> Option<&LiveRule> {
        self.rules_with_key(key).iter().min_by_key(|live| live.has_host_bits)
    }

    /// The live rule that `earlier` is an image of. Without an ID, only its identity can tell.
    pub fn find(&self, earlier: &LiveRule) -> Option<&LiveRule> {
        if earlier.id.aws_id().is_some() { self.rule(&earlier.id) } else { self.rule_with_key(&earlier.rule.key) }
    }

    /// The rule that has taken the place of `earlier` under another ID.
    pub fn remade(&self, earlier: &LiveRule) -> Option<&LiveRule> {
        let is_unnamed = |live: &LiveRule| live.id.aws_id().is_none() || earlier.id.aws_id().is_none();
        self.rule_with_key(&earlier.rule.key).filter(|live| is_unnamed(live) || live.is_same_rule(earlier))
    }

    pub fn take_rule(&mut self, id: &RuleId) -> Option<LiveRule> {
        let Known::Read(rules) = &mut self.rules else { return None };
        let index = rules.iter().position(|live| live.id == *id)?;
        Some(rules.remove(index))
    }

    pub fn put_rule(&mut self, new: LiveRule) {
        if let Known::Read(rules) = &mut self.rules {
            let index = rules.partition_point(|live| (&live.rule.key, &live.id) < (&new.rule.key, &new.id));
            rules.insert(index, new);
        }
    }

    pub fn unused_rule_id(&self) -> RuleId {
        let next = |live: &LiveRule| if let RuleId::Unnamed(number) = live.id { number + 1 } else { 0 };
        RuleId::Unnamed(self.live_rules().iter().map(next).max().unwrap_or_default())
    }

    /// EC2 lets only one of two such groups exist at a time.
    pub fn has_same_name_as(&self, other: &Group) -> bool {
        self.name.eq_ignore_ascii_case(&other.name) && self.vpc == other.vpc
    }

    pub fn is_default(&self) -> bool {
        self.name == "default"
    }

    /// Whether `isolate` made it.
    pub fn isolates(&self) -> bool {
        self.name.starts_with(Self::ISOLATION)
    }

    /// The tool that manages this group and may put its rules back.
    pub fn automation(&self) -> Option<String> {
        if self.name.starts_with("FMManagedSecurityGroup") {
            return Some("Firewall Manager".to_owned());
        }
        self.tags.automation().or_else(|| self.seems_to_be_terraforms().then(|| "Terraform".to_owned()))
    }

    pub fn seems_to_be_terraforms(&self) -> bool {
        self.description == "Managed by Terraform"
            || self.name.starts_with("terraform-")
            || self.tags.iter().any(|(key, value)| names_terraform(key, value))
    }
}

fn names_terraform(key: &str, value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    key.eq_ignore_ascii_case("terraform")
        || (key.to_ascii_lowercase().contains("managed") && (value.contains("terraform") || value.contains("tofu")))
}

/// The tool that claims a resource by this tag.
fn tool_of_tag(key: &str, value: &str) -> Option<String> {
    match key {
        "aws:cloudformation:stack-name" => Some(format!("CloudFormation: {value}")),
        "aws:eks:cluster-name" => Some(format!("EKS: {value}")),
        "elbv2.k8s.aws/cluster" => Some(format!("Load Balancer Controller: {value}")),
        _ if let Some(cluster) = key.strip_prefix("kubernetes.io/cluster/") => Some(format!("Kubernetes: {cluster}")),
        _ => names_terraform(key, value).then(|| "Terraform".to_owned()),
    }
}

impl Tags {
    /// The tool that these tags say manages their resource.
    pub fn automation(&self) -> Option<String> {
        // The tags that say which stack or cluster it is come first.
        let tools = self.iter().filter_map(|(key, value)| tool_of_tag(key, value));
        tools.min_by_key(|tool| !tool.contains(':'))
    }

    /// For a copy. No other tool has made that, and a tool that finds its own tag on it may delete it.
    pub fn without_owners(&self) -> Self {
        let is_an_owners = |key: &str, value: &str| {
            tool_of_tag(key, value).is_some() || key.contains("k8s.aws/") || key.starts_with("kubernetes.io/")
        };
        self.settable().with_marks().filter(|(key, value)| !is_an_owners(key, value)).collect()
    }
}

impl Rule {
    /// The controller that knows this rule by its description, and loses track of it if that changes.
    pub fn automation(&self) -> Option<&'static str> {
        self.description_text().starts_with("elbv2.k8s.aws/").then_some("the AWS Load Balancer Controller")
    }
}
