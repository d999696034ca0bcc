//! Load balancers. A connection to one goes on to each of its targets, so its path forks.

use super::groups::Counterpart;
use super::node::{Addressing, Node, NodeKind, Party};
use super::path::{Forwarded, Leg, Path, Reachability};
use super::span::{Address, Span};
use super::targets::{self, receivers_of};
use super::tracer::Tracer;
use crate::analysis::ranges::Interval;
use crate::model::text::{count, some_of};
use crate::model::{
    BalancerKind, Family, Known, Listener, LoadBalancer, Ports, Target, TargetGroup, TargetHealth, Traffic,
    WorkloadKind,
};

impl<'a> Tracer<'a> {
    /// The paths of one connection: a single one, or one for each target of a load balancer.
    pub fn follow(mut self, source: &Party<'a>, target: &Party<'a>) -> Vec<Path> {
        if target.node().is_some_and(is_skipped_by_dns) {
            return Vec::new();
        }
        let received = self.connect(source, target, None);
        self.go_on(target, received.map(|received| received.client))
    }

    fn go_on(mut self, reached: &Party<'a>, client: Option<Counterpart>) -> Vec<Path> {
        let Some(node) = reached.node().filter(|node| is_balancer(node)) else { return vec![self.path] };
        self.begin(Leg::Request);
        let Some((balancer, listener)) = self.listener_at(node) else { return vec![self.path] };

        self.path.first_leg.get_or_insert(self.path.steps.len());
        let mut paths = Vec::new();
        for arn in &listener.target_groups {
            let group = balancer.target_groups.items().find(|group| group.arn == *arn);
            paths.extend(self.fork().forward_to_group(node, group, client.as_ref()));
        }
        if paths.is_empty() { vec![self.path] } else { paths }
    }

    fn fork(&self) -> Self {
        Self { traffic: self.traffic.clone(), connection: self.connection.clone(), path: self.path.clone(), ..*self }
    }

    /// Puts the step that was added last at the end of the way there, ahead of the way back.
    fn move_last_step_before_replies(&mut self) {
        let Some(step) = self.path.steps.pop() else { return };
        let replies = self.path.steps.iter().rev().take_while(|earlier| earlier.leg == Leg::Reply).count();
        self.path.steps.insert(self.path.steps.len() - replies, step);
    }

    fn step_at_balancer(&mut self, answer: Reachability, checkpoint: &str, reason: impl Into<String>) {
        self.hop(answer, checkpoint, reason);
        self.move_last_step_before_replies();
    }

    fn listener_at(&mut self, node: &Node<'a>) -> Option<(&'a LoadBalancer, &'a Listener)> {
        let checkpoint = &node.name;
        let balancer = balancer_of(node).filter(|balancer| balancer.kind != BalancerKind::Other);
        let Some((balancer, listeners)) = balancer.and_then(|own| Some((own, own.listeners.get()?))) else {
            let reason =
                match balancer.and_then(|own| own.listeners.failure()).or(node.site.snapshot.balancers.failure()) {
                    Some(cause) => format!("sgtui could not read its listeners: {cause}"),
                    None => "sgtui does not know its listeners".to_owned(),
                };
            self.step_at_balancer(Reachability::Unknown, checkpoint, reason);
            return None;
        };

        let accepts = |listener: &&Listener| listener.traffic().into_iter().any(|traffic| self.is(traffic));
        let Some(listener) = listeners.iter().find(accepts) else {
            let offered = listeners.iter().flat_map(Listener::traffic);
            let reason = match listeners.len() {
                0 => "it has no listeners".to_owned(),
                _ => format!("it listens only on {}", some_of(offered, 6)),
            };
            self.step_at_balancer(Reachability::No, checkpoint, reason);
            self.path.missing_parts.push(format!("Missing in {checkpoint}: a listener on {}", self.asked));
            return None;
        };
        let action = if listener.target_groups.is_empty() { "answers or redirects by itself" } else { "accepts it" };
        let reason = format!("its listener {} {} {action}", listener.protocol, listener.port);
        self.step_at_balancer(Reachability::Yes, checkpoint, reason);
        Some((balancer, listener))
    }

    fn forward_to_group(
        mut self,
        node: &Node<'a>,
        group: Option<&'a TargetGroup>,
        client: Option<&Counterpart>,
    ) -> Vec<Path> {
        self.connection = format!("{} to its targets", node.name);
        let Some(group) = group.filter(|group| group.targets.is_read()) else {
            self.hop(Reachability::Unknown, &node.name, "sgtui could not read its targets");
            return vec![self.path];
        };
        let checkpoint = format!("target group {}", group.name);
        let usable = targets::usable(group, node);
        if usable.is_empty() {
            self.report_no_target(node, group, &checkpoint);
            return vec![self.path];
        }
        if targets::depends_on_unknown_setting(group, node) {
            let reason = "sgtui does not know whether cross-zone load balancing is on";
            self.hop(Reachability::Unknown, &checkpoint, reason);
        }

        let mut targets = usable.clone();
        targets.retain(|target| target.health == TargetHealth::Healthy);
        let unhealthy = usable.len() - targets.len();
        if targets.is_empty() {
            let reason = "no target passes its health checks, so the load balancer tries them all";
            self.hop(Reachability::Yes, &checkpoint, reason);
            self.path
                .notes
                .push(format!("The load balancer finds no healthy target in {}, so requests may fail.", group.name));
        } else {
            let left_out = if unhealthy > 0 { format!(", and skips {unhealthy} unhealthy") } else { String::new() };
            let reason = format!("it has {}{left_out}", count(targets.len(), "healthy target"));
            self.hop(Reachability::Yes, &checkpoint, reason);
        }
        // For `exposed`: a target that fails its checks now gets traffic again as soon as it recovers.
        if node.is_unfiltered || targets.is_empty() {
            targets = usable;
        }
        targets.into_iter().flat_map(|target| self.fork().forward_to(node, group, target, client)).collect()
    }

    fn report_no_target(&mut self, node: &Node, group: &TargetGroup, checkpoint: &str) {
        let has_one_elsewhere = group.targets.items().any(|target| target.health != TargetHealth::Unused);
        let (reason, missing) = match targets::zone_of(node) {
            Some(zone) if has_one_elsewhere => (
                format!("it has no target in the zone {zone}, and cross-zone load balancing is off"),
                format!("a target in the zone {zone} (or turn on cross-zone load balancing)"),
            ),
            _ => ("it has no target in service".to_owned(), "a running target".to_owned()),
        };
        self.hop(Reachability::No, checkpoint, reason);
        self.path.missing_parts.push(format!("Missing in {checkpoint}: {missing}"));
    }

    fn forward_to(
        mut self,
        node: &Node<'a>,
        group: &TargetGroup,
        target: &Target,
        client: Option<&Counterpart>,
    ) -> Vec<Path> {
        let checkpoint = format!("target {}", target.id);
        let port = if target.id.contains(":function:") { None } else { target.port.or(group.port) };
        let Some(port) = port else {
            self.hop(Reachability::Yes, &checkpoint, "AWS invokes a Lambda function directly");
            return vec![self.path];
        };
        let is_udp = self.is(Traffic::Udp(Ports::ALL));
        self.asked = if is_udp { Traffic::Udp(Ports::one(port)) } else { Traffic::Tcp(Ports::one(port)) };

        let receivers = receivers_of(target, node);
        let kept_client = match (&group.keeps_client_address, client) {
            (Known::Read(false), _) => Some(None),
            // From IPv6 to IPv4, the balancer cannot keep the address.
            (Known::Read(true), Some(client)) => {
                let is_one_family = receivers.iter().all(|own| family_of(own) == client.address.family);
                Some(is_one_family.then_some(client))
            }
            _ => None,
        };
        let (Some(kept_client), false) = (kept_client, receivers.is_empty()) else {
            self.hop(Reachability::Unknown, &checkpoint, "sgtui cannot tell how the load balancer reaches it");
            return vec![self.path];
        };

        let mut paths = Vec::new();
        for receiver in &receivers {
            let mut onward = self.fork();
            onward.traffic = Span::new(Interval::of_traffic(self.asked));
            paths.extend(onward.connect_to_target(node, receiver, kept_client));
        }
        paths
    }

    fn connect_to_target(mut self, node: &Node<'a>, receiver: &Party<'a>, client: Option<&Counterpart>) -> Vec<Path> {
        let Some(sender) = sender_for(node, family_of(receiver)) else {
            self.hop(Reachability::Unknown, &node.name, "sgtui does not know its address");
            return vec![self.path];
        };
        let received = self.connect(&Party::Inside(sender), receiver, client);
        if let Some(received) = &received
            && let Some(reached) = receiver.node()
            && let Some(interface) = reached.interface()
        {
            self.path.forwarded.push(Forwarded {
                interface: interface.id.clone(),
                address: reached.address.ip(),
                traffic: self.asked,
                rules: received.admitting.clone(),
                keeps_client_address: client.is_some(),
                steps: self.path.steps.len(),
            });
        }
        // Only a network load balancer can have another balancer as its target, so this ends.
        if balancer_of(node).is_some_and(|balancer| balancer.kind == BalancerKind::Network) {
            return self.go_on(receiver, received.map(|received| received.client));
        }
        vec![self.path]
    }
}

pub fn is_balancer(node: &Node) -> bool {
    match node.kind {
        NodeKind::Balancer(_) => true,
        NodeKind::Interface(interface) => WorkloadKind::of(interface) == Some(WorkloadKind::LoadBalancer),
        NodeKind::Future(_) | NodeKind::Nat(..) => false,
    }
}

fn is_skipped_by_dns(node: &Node) -> bool {
    let is_named_balancer = node.is_found_by_dns && is_balancer(node);
    is_named_balancer && balancer_of(node).is_some_and(|balancer| targets::is_out_of_dns(balancer, node))
}

fn balancer_of<'a>(node: &Node<'a>) -> Option<&'a LoadBalancer> {
    if let NodeKind::Balancer(balancer) = node.kind {
        return Some(balancer);
    }
    let interface = node.interface()?;
    node.site.snapshot.all_balancers().iter().find(|balancer| balancer.has_interface(interface))
}

fn family_of(party: &Party) -> Family {
    match party {
        Party::Inside(node) => node.address.family,
        Party::Outside(outsider) => outsider.address.family,
    }
}

/// The balancer's node, with its private address in the target's family.
fn sender_for<'a>(node: &Node<'a>, family: Family) -> Option<Node<'a>> {
    let mut sender = Node { addressing: Addressing::Changing, ..node.clone() };
    if node.address.family != family {
        node.address.exactly();
        sender.address = Address::of(node.interface()?.address_in(family)?);
    }
    Some(sender)
}
