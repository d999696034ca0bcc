//! A security group, and the marks that automation leaves on one.

use super::{AccountId, GroupId, Known, LiveRule, Rule, RuleId, RuleKey, Tags, VpcId};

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
    /// Sorts the rules, since EC2 returns them in no particular order, and drops the group's own account from peers.
    pub fn with_rules(self, mut rules: Vec<LiveRule>) -> Self {
        for live in &mut rules {
            live.rule.peer_account.take_if(|account| Some(&*account) == self.owner.as_ref());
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

    pub fn rule(&self, id: &RuleId) -> Option<&LiveRule> {
        self.live_rules().iter().find(|live| live.id == *id)
    }

    /// More than one only where EC2 kept the host bits of a CIDR.
    pub fn rules_with_key<'a>(&'a self, key: &RuleKey) -> &'a [LiveRule] {
        let rules = self.live_rules();
        let rules = &rules[rules.partition_point(|live| live.rule.key < *key)..];
        &rules[..rules.partition_point(|live| live.rule.key == *key)]
    }

    /// Of several, the one that is spelled as the key is.
    pub fn rule_with_key(&self, key: &RuleKey) -> Option<&LiveRule> {
        self.rules_with_key(key).iter().min_by_key(|live| live.has_host_bits)
    }

    pub fn is_default(&self) -> bool {
        self.name == "default"
    }

    /// The tool that manages this group and may put its rules back.
    pub fn automation(&self) -> Option<String> {
        let tagged = |tool: &str, key: &str| self.tags.get(key).map(|value| format!("{tool}: {value}"));
        let mentions_terraform = |text: &str| text.to_ascii_lowercase().contains("terraform");
        let says_terraform = self.description == "Managed by Terraform"
            || self.name.starts_with("terraform-")
            || self.tags.iter().any(|(key, value)| {
                (key.to_ascii_lowercase().contains("managed") && mentions_terraform(value))
                    || key.eq_ignore_ascii_case("terraform")
            });
        tagged("CloudFormation", "aws:cloudformation:stack-name")
            .or_else(|| tagged("EKS", "aws:eks:cluster-name"))
            .or_else(|| tagged("Load Balancer Controller", "elbv2.k8s.aws/cluster"))
            .or_else(|| {
                let cluster = self.tags.iter().find_map(|(key, _)| key.strip_prefix("kubernetes.io/cluster/"));
                cluster.map(|cluster| format!("Kubernetes: {cluster}"))
            })
            .or_else(|| self.name.starts_with("FMManagedSecurityGroup").then(|| "Firewall Manager".to_owned()))
            .or_else(|| says_terraform.then(|| "Terraform".to_owned()))
    }
}

impl Rule {
    /// The controller that knows this rule by its description, and loses track of it if that changes.
    pub fn automation(&self) -> Option<&'static str> {
        self.description_text().starts_with("elbv2.k8s.aws/").then_some("the AWS Load Balancer Controller")
    }
}
