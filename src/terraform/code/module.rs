//! The files of one folder, merged, and what in them refers to what.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use hcl_edit::Decorated;
use hcl_edit::expr::{Expression, Traversal, TraversalOperator};
use hcl_edit::visit::{self, Visit};

use super::{Attribute, Block, FileKind, SourceFile};

#[derive(Debug, Default)]
pub struct Module {
    /// Their indices among the project's files.
    pub files: Vec<usize>,
    pub blocks: Vec<Block>,
    /// The index of the module that each call leads to, if its code is at hand.
    pub children: BTreeMap<String, usize>,
    pub(super) locals: HashMap<String, Attribute>,
    pub(super) by_symbol: HashMap<String, usize>,
    /// The symbols that each block or local value refers to.
    pub(super) references: HashMap<String, BTreeSet<String>>,
    /// The keys that the code picks out by name, such as `web` in `aws_security_group.all["web"]`.
    pub named_keys: BTreeSet<String>,
    /// The symbols of which the code picks out an element by its number, or for whose elements it makes others.
    pub counted_symbols: BTreeSet<String>,
}

impl Module {
    pub fn of(files: Vec<usize>, all_files: &[Arc<SourceFile>]) -> Self {
        let mut module = Self::default();
        let of_kind = |kind| files.iter().map(|index| &all_files[*index]).filter(move |file| file.kind == kind);
        for block in of_kind(FileKind::Code).flat_map(|file| &file.body.blocks) {
            module.add(block);
        }
        for block in of_kind(FileKind::Override).flat_map(|file| &file.body.blocks) {
            match module.by_symbol.get(&block.symbol()) {
                Some(index) if !block.labels.is_empty() => module.blocks[*index].override_with(block),
                _ => module.add(block),
            }
        }
        module.find_references();
        Self { files, ..module }
    }

    fn add(&mut self, block: &Block) {
        if block.kind == "locals" {
            self.locals.extend(block.attributes.iter().map(|local| (local.name.clone(), local.clone())));
        } else {
            self.by_symbol.insert(block.symbol(), self.blocks.len());
            self.blocks.push(block.clone());
        }
    }

    fn find_references(&mut self) {
        let mut found = References::default();
        for (name, local) in &self.locals {
            found.visit_expr(&local.value);
            self.references.insert(format!("local.{name}"), std::mem::take(&mut found.symbols));
        }
        // A variable's own validation is no use of it.
        for block in self.blocks.iter().filter(|block| block.kind != "variable") {
            found.look_in(block);
            self.references.entry(block.symbol()).or_default().append(&mut found.symbols);
        }
        self.named_keys = found.named_keys;
        self.counted_symbols = found.counted_symbols;
    }

    pub fn block(&self, symbol: &str) -> Option<&Block> {
        self.by_symbol.get(symbol).map(|index| &self.blocks[*index])
    }

    pub fn blocks_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    /// How many blocks and local values refer to the symbol.
    pub fn users_of(&self, symbol: &str) -> usize {
        self.references.values().filter(|referenced| referenced.contains(symbol)).count()
    }

    /// Whether `user` refers to `symbol`, through any number of others.
    pub fn depends_on(&self, user: &str, symbol: &str) -> bool {
        let mut seen = BTreeSet::from([user]);
        let mut waiting = vec![user];
        while let Some(next) = waiting.pop() {
            let referenced = self.references.get(next).into_iter().flatten().map(String::as_str);
            waiting.extend(referenced.filter(|other| seen.insert(other)));
        }
        seen.contains(symbol)
    }
}

#[derive(Default)]
struct References {
    symbols: BTreeSet<String>,
    named_keys: BTreeSet<String>,
    counted_symbols: BTreeSet<String>,
}

impl References {
    /// `operators` are those that follow the symbol.
    fn note_keys(&mut self, symbol: &str, operators: &[Decorated<TraversalOperator>]) {
        let is_a_value = ["local.", "var.", "module."].iter().any(|prefix| symbol.starts_with(prefix));
        for operator in operators {
            match operator.value() {
                TraversalOperator::Index(Expression::String(key)) => {
                    self.named_keys.insert(key.value().clone());
                }
                TraversalOperator::GetAttr(key) if is_a_value && key.as_str() != "id" => {
                    self.named_keys.insert(key.as_str().to_owned());
                }
                TraversalOperator::Index(Expression::Number(_)) | TraversalOperator::LegacyIndex(_) => {
                    self.counted_symbols.insert(symbol.to_owned());
                }
                _ => {}
            }
        }
    }

    fn look_in(&mut self, block: &Block) {
        for attribute in &block.attributes {
            self.visit_expr(&attribute.value);
            if ["for_each", "count"].contains(&attribute.name.as_str()) {
                let mut in_loop = Self::default();
                in_loop.visit_expr(&attribute.value);
                self.counted_symbols.extend(in_loop.symbols);
            }
        }
        for inner in &block.blocks {
            self.look_in(inner);
        }
    }
}

impl Visit for References {
    fn visit_traversal(&mut self, traversal: &Traversal) {
        if let Some((symbol, length)) = symbol_of(traversal) {
            self.note_keys(&symbol, &traversal.operators[length..]);
            self.symbols.insert(symbol);
        }
        visit::visit_traversal(self, traversal);
    }
}

/// The symbol that a traversal starts with, and how many of its operators belong to that.
pub(super) fn symbol_of(traversal: &Traversal) -> Option<(String, usize)> {
    let Expression::Variable(first) = &traversal.expr else { return None };
    let length = if first.as_str() == "data" { 2 } else { 1 };
    let mut symbol = first.as_str().to_owned();
    for operator in traversal.operators.get(..length)? {
        let TraversalOperator::GetAttr(name) = operator.value() else { return None };
        symbol = format!("{symbol}.{}", name.as_str());
    }
    Some((symbol, length))
}
