//! Who may talk to whom, for Graphviz and Mermaid. Nodes get made-up IDs, so that a name is only ever a quoted label.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::text::{printable, some_of};
use crate::model::{Direction, GroupId, Peer, Snapshot, Traffic};

const MOST_TRAFFIC: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Notation {
    Mermaid,
    Dot,
}

struct Node {
    number: usize,
    label: String,
    vpc: Option<String>,
}

pub struct Graph {
    nodes: BTreeMap<Peer, Node>,
    /// From the end that may open connections.
    links: BTreeMap<[Peer; 2], BTreeSet<Traffic>>,
}

impl Graph {
    /// Of a rule at either end. With `around`, only the links of that group.
    pub fn new(snapshot: &Snapshot, around: Option<&GroupId>) -> Self {
        let mut links = BTreeMap::<_, BTreeSet<_>>::new();
        let is_wanted = |peer: &Peer| around.is_none_or(|id| peer.group() == Some(id));
        for group in snapshot.groups() {
            for key in group.plain_rules().filter(|rule| rule.is_readable()).map(|rule| &rule.key) {
                let own = Peer::Group(group.id.clone());
                let other = key.peer.clone();
                let ends = if key.direction == Direction::In { [other, own] } else { [own, other] };
                if ends.iter().any(is_wanted) {
                    links.entry(ends).or_default().insert(key.traffic);
                }
            }
        }
        let groups = snapshot.groups.keys().cloned().map(Peer::Group).filter(is_wanted);
        let peers: BTreeSet<_> = groups.chain(links.keys().flatten().cloned()).collect();
        let node = |(number, peer): (usize, Peer)| {
            let label = peer.resource().map_or_else(|| peer.to_string(), |named| snapshot.name_of(&named).to_owned());
            let vpc = peer.group().and_then(|id| snapshot.group(id)).map(|group| snapshot.vpc_label(group).to_owned());
            (peer, Node { number, label, vpc })
        };
        Self { nodes: peers.into_iter().enumerate().map(node).collect(), links }
    }

    pub fn label(&self, peer: &Peer) -> &str {
        &self.nodes[peer].label
    }

    /// Each with up to `most` kinds of traffic.
    pub fn links(&self, most: usize) -> impl Iterator<Item = (&[Peer; 2], String)> {
        self.links.iter().map(move |(ends, traffic)| (ends, some_of(traffic, most)))
    }

    pub fn write(&self, notation: Notation) -> String {
        let is_dot = notation == Notation::Dot;
        let quote = |text: &str| notation.quoted(text);
        let mut lines = vec![if is_dot { "digraph {\n  rankdir=LR" } else { "flowchart LR" }.to_owned()];
        let mut by_vpc: BTreeMap<Option<&str>, Vec<String>> = BTreeMap::new();
        for (peer, Node { number, label, vpc }) in &self.nodes {
            by_vpc.entry(vpc.as_deref()).or_default().push(match (notation, peer.group()) {
                (Notation::Dot, group) => {
                    format!("n{number} [label={}{}]", quote(label), group.map_or("", |_| " shape=box"))
                }
                (Notation::Mermaid, Some(_)) => format!("n{number}[{}]", quote(label)),
                (Notation::Mermaid, None) => format!("n{number}([{}])", quote(label)),
            });
        }
        for (number, (vpc, nodes)) in by_vpc.into_iter().enumerate() {
            lines.push(match vpc.map(quote) {
                Some(vpc) if is_dot => {
                    format!("  subgraph cluster{number} {{\n    label={vpc}\n    {}\n  }}", nodes.join("\n    "))
                }
                Some(vpc) => format!("  subgraph v{number}[{vpc}]\n    {}\n  end", nodes.join("\n    ")),
                None => format!("  {}", nodes.join("\n  ")),
            });
        }
        lines.extend(self.links(MOST_TRAFFIC).map(|(ends, traffic)| {
            let [from, to] = ends.each_ref().map(|end| self.nodes[end].number);
            let traffic = quote(&traffic);
            if is_dot {
                format!("  n{from} -> n{to} [label={traffic}]")
            } else {
                format!("  n{from} -->|{traffic}| n{to}")
            }
        }));
        lines.join("\n") + if is_dot { "\n}\n" } else { "\n" }
    }
}

impl Notation {
    /// Both read entities in a label, and Mermaid reads HTML and Markdown too.
    fn quoted(self, text: &str) -> String {
        let escaped = |c: char| match (self, c) {
            (Self::Dot, '"' | '\\') => format!("\\{c}"),
            (Self::Dot, '&') => "&amp;".to_owned(),
            (Self::Mermaid, _) if c.is_ascii_punctuation() && !"-_./:,".contains(c) => format!("#{};", u32::from(c)),
            _ => c.to_string(),
        };
        format!("\"{}\"", String::from_iter(printable(text).chars().map(escaped)))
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
        let links = Vec::from_iter(graph.links(9).map(|([from, to], traffic)| format!("{from} {to} {traffic}")));
        assert_eq!(links, ["10.0.0.0/8 sg-00000001 tcp 22", "sg-00000001 sg-00000002 tcp 1, tcp 2"]);
    }
}
