//! Who may talk to whom, for Graphviz and Mermaid. Nodes get made-up IDs, so that a name is only ever a quoted label.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::text::{printable, some_of};
use crate::model::{Direction, GroupId, Peer, Snapshot, Traffic};

/// How many kinds of traffic the label of a link names.
const MOST_TRAFFIC: usize = 6;

/// The language that a graph is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Notation {
    Mermaid,
    Dot,
}

struct GraphNode {
    number: usize,
    label: String,
    vpc: Option<String>,
}

/// Groups and their peers, linked by the traffic that rules allow between them.
pub struct Graph {
    nodes: BTreeMap<Peer, GraphNode>,
    /// The traffic by source and destination. The source is the end that may open connections.
    links: BTreeMap<[Peer; 2], BTreeSet<Traffic>>,
}

impl GraphNode {
    fn new(number: usize, peer: &Peer, snapshot: &Snapshot) -> Self {
        let label = match peer.resource() {
            Some(resource) => snapshot.name_of(&resource).to_owned(),
            None => peer.to_string(),
        };
        let group = peer.group().and_then(|id| snapshot.group(id));
        let vpc = group.map(|group| snapshot.vpc_label(group).to_owned());
        Self { number, label, vpc }
    }
}

impl Graph {
    /// A rule at either end makes a link. With `around`, the graph has only the links of that group.
    pub fn new(snapshot: &Snapshot, around: Option<&GroupId>) -> Self {
        let is_wanted = |peer: &Peer| around.is_none_or(|id| peer.group() == Some(id));

        let mut links = BTreeMap::<_, BTreeSet<_>>::new();
        for group in snapshot.groups() {
            for rule in group.plain_rules().filter(|rule| rule.is_readable()) {
                let own = Peer::Group(group.id.clone());
                let other = rule.key.peer.clone();
                let ends = if rule.key.direction == Direction::In { [other, own] } else { [own, other] };
                if ends.iter().any(is_wanted) {
                    links.entry(ends).or_default().insert(rule.key.traffic);
                }
            }
        }

        let groups = snapshot.groups.keys().cloned().map(Peer::Group).filter(is_wanted);
        let peers: BTreeSet<_> = groups.chain(links.keys().flatten().cloned()).collect();
        let mut nodes = BTreeMap::new();
        for (number, peer) in peers.into_iter().enumerate() {
            let node = GraphNode::new(number, &peer, snapshot);
            nodes.insert(peer, node);
        }
        Self { nodes, links }
    }

    pub fn label(&self, peer: &Peer) -> &str {
        &self.nodes[peer].label
    }

    /// Each link's source and destination, with up to `most` kinds of its traffic.
    pub fn links(&self, most: usize) -> impl Iterator<Item = (&[Peer; 2], String)> {
        self.links.iter().map(move |(ends, traffic)| (ends, some_of(traffic, most)))
    }

    pub fn write(&self, notation: Notation) -> String {
        let mut nodes_by_vpc: BTreeMap<Option<&str>, Vec<String>> = BTreeMap::new();
        for (peer, node) in &self.nodes {
            nodes_by_vpc.entry(node.vpc.as_deref()).or_default().push(notation.node(peer, node));
        }

        let mut lines = Vec::new();
        for (number, (vpc, nodes)) in nodes_by_vpc.into_iter().enumerate() {
            match vpc {
                Some(vpc) => lines.push(notation.subgraph(number, vpc, &nodes)),
                None => lines.push(format!("  {}", nodes.join("\n  "))),
            }
        }
        for ([from, to], traffic) in self.links(MOST_TRAFFIC) {
            lines.push(notation.link(self.nodes[from].number, self.nodes[to].number, &traffic));
        }

        let body: String = lines.into_iter().map(|line| line + "\n").collect();
        match notation {
            Notation::Dot => format!("digraph {{\n  rankdir=LR\n{body}}}\n"),
            Notation::Mermaid => format!("flowchart LR\n{body}"),
        }
    }
}

impl Notation {
    /// A group is a box, and any other peer is rounded.
    fn node(self, peer: &Peer, node: &GraphNode) -> String {
        let number = node.number;
        let label = self.quoted(&node.label);
        match (self, peer) {
            (Self::Dot, Peer::Group(_)) => format!("n{number} [label={label} shape=box]"),
            (Self::Dot, _) => format!("n{number} [label={label}]"),
            (Self::Mermaid, Peer::Group(_)) => format!("n{number}[{label}]"),
            (Self::Mermaid, _) => format!("n{number}([{label}])"),
        }
    }

    fn subgraph(self, number: usize, vpc: &str, nodes: &[String]) -> String {
        let label = self.quoted(vpc);
        let nodes = nodes.join("\n    ");
        match self {
            Self::Dot => format!("  subgraph cluster{number} {{\n    label={label}\n    {nodes}\n  }}"),
            Self::Mermaid => format!("  subgraph v{number}[{label}]\n    {nodes}\n  end"),
        }
    }

    fn link(self, from: usize, to: usize, traffic: &str) -> String {
        let label = self.quoted(traffic);
        match self {
            Self::Dot => format!("  n{from} -> n{to} [label={label}]"),
            Self::Mermaid => format!("  n{from} -->|{label}| n{to}"),
        }
    }

    /// Both notations interpret entities in a label, and Mermaid interprets HTML and Markdown too.
    fn quoted(self, text: &str) -> String {
        let escape = |c: char| match (self, c) {
            (Self::Dot, '"' | '\\') => format!("\\{c}"),
            (Self::Dot, '&') => "&amp;".to_owned(),
            (Self::Mermaid, _) if c.is_ascii_punctuation() && !"-_./:,".contains(c) => format!("#{};", u32::from(c)),
            _ => c.to_string(),
        };
        let escaped: String = printable(text).chars().map(escape).collect();
        format!("\"{escaped}\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Group;
    use crate::testing::{assert_says, group_of, rule};

    #[test]
    fn a_name_cannot_end_its_label() {
        let mut snapshot = Snapshot::default();
        snapshot.insert(Group {
            name: "a\"]\\N&lt;<b>`\n".to_owned(),
            ..group_of("sg-00000001", [rule("in ssh 10.0.0.0/8")])
        });
        let graph = Graph::new(&snapshot, None);
        assert_says(graph.write(Notation::Dot), "n1 [label=\"a\\\"]\\\\N&amp;lt;<b>`\u{fffd}\" shape=box]");
        assert_says(graph.write(Notation::Mermaid), "n1[\"a#34;#93;#92;N#38;lt#59;#60;b#62;#96;\u{fffd}\"]");
    }

    #[test]
    fn a_link_starts_at_the_end_that_may_connect() {
        let mut snapshot = Snapshot::default();
        snapshot.insert(group_of("sg-00000001", [rule("in ssh 10.0.0.0/8"), rule("out tcp 1 sg-00000002")]));
        snapshot.insert(group_of("sg-00000002", [rule("in tcp 2 sg-00000001"), rule("in tcp 3 ::/0")]));
        let graph = Graph::new(&snapshot, Some(&GroupId::new("sg-00000001")));
        let links: Vec<_> = graph.links(9).map(|([from, to], traffic)| format!("{from} {to} {traffic}")).collect();
        assert_eq!(links, ["10.0.0.0/8 sg-00000001 tcp 22", "sg-00000001 sg-00000002 tcp 1, tcp 2"]);
    }
}
