//! One file of code, parsed into blocks that know where they are written.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hcl_edit::Span as _;
use hcl_edit::expr::Expression;
use hcl_edit::structure::{self, Body};

use super::{from_json, nesting};
use crate::analysis::ownership::SourceLine;
use crate::model::Problem;

/// Some bytes of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// Its index among the project's files.
    pub file: usize,
    pub range: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: String,
    pub value: Arc<Expression>,
    /// From its name to the end of its value.
    pub span: Span,
    pub value_span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub span: Span,
    pub last_label: Span,
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    Code,
    /// It is merged into the other code.
    Override,
    /// `terraform.tfvars`.
    Variables,
    /// `*.auto.tfvars`, which overrules that.
    AutoVariables,
    /// Any other `*.tfvars`. It counts only if someone names it on Terraform's command line.
    OptionalVariables,
}

#[derive(Debug)]
pub struct SourceFile {
    pub path: Arc<Path>,
    pub text: String,
    pub kind: FileKind,
    /// Not so for JSON, and for modules that `terraform init` has downloaded.
    pub is_editable: bool,
    pub body: Block,
    line_starts: Vec<usize>,
}

impl FileKind {
    /// `None` for a file that Terraform does not read.
    pub fn of(name: &str) -> Option<Self> {
        if name.starts_with(['.', '#']) {
            return None;
        }
        let (stem, extension) = name.strip_suffix(".json").unwrap_or(name).rsplit_once('.')?;
        match extension {
            "tf" | "tofu" if stem == "override" || stem.ends_with("_override") => Some(Self::Override),
            "tf" | "tofu" => Some(Self::Code),
            "tfvars" if stem == "terraform" => Some(Self::Variables),
            "tfvars" if stem.ends_with(".auto") => Some(Self::AutoVariables),
            "tfvars" => Some(Self::OptionalVariables),
            _ => None,
        }
    }

    pub fn has_variables(self) -> bool {
        self >= Self::Variables
    }
}

impl SourceFile {
    /// An error does not quote the file, which may hold secrets.
    pub fn parse(index: usize, path: PathBuf, mut text: String, kind: FileKind) -> Result<Self, Problem> {
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        if is_json {
            text = from_json::as_hcl(text.trim_start_matches('\u{feff}'), kind)
                .map_err(|problem| problem.at(path.display()))?;
        }
        nesting::check(&text).map_err(|problem| problem.at(path.display()))?;
        // Three spaces take as many bytes as a byte order mark, so every offset stays right.
        let parsed = match text.strip_prefix('\u{feff}') {
            Some(rest) => hcl_edit::parser::parse_body(&format!("   {rest}")),
            None => hcl_edit::parser::parse_body(&text),
        };
        let body = parsed.map_err(|error| {
            let line = if is_json { 1 } else { error.location().line() };
            Problem::new(format!("{}:{line}: this is not valid Terraform code", path.display()))
        })?;

        // The text of a JSON file is not the user's, so all of it counts as line 1.
        let newlines = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = if is_json { Vec::new() } else { newlines.collect() };
        let body = Block::with_body(body, index);
        Ok(Self { path: path.into(), text, kind, is_editable: !is_json, body, line_starts })
    }

    pub fn line_at(&self, offset: usize) -> SourceLine {
        SourceLine {
            file: Arc::clone(&self.path),
            number: 1 + self.line_starts.partition_point(|start| *start <= offset),
        }
    }
}

impl Block {
    fn with_body(body: Body, file: usize) -> Self {
        let mut block = Self::default();
        for structure in body {
            match structure {
                structure::Structure::Attribute(attribute) => block.attributes.push(Attribute::new(attribute, file)),
                structure::Structure::Block(inner) => block.blocks.push(Self::new(inner, file)),
            }
        }
        block
    }

    fn new(block: structure::Block, file: usize) -> Self {
        let span = |range: Option<Range<usize>>| Span { file, range: range.unwrap_or_default() };
        Self {
            kind: block.ident.as_str().to_owned(),
            labels: block.labels.iter().map(|label| label.as_str().to_owned()).collect(),
            span: span(block.span()),
            last_label: span(block.labels.last().and_then(|label| label.span())),
            ..Self::with_body(block.body, file)
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub fn blocks_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    /// The kind of the blocks that it stands for. For `dynamic "ingress"`, that is `ingress`.
    pub fn yields(&self) -> &str {
        match &self.labels[..] {
            [kind] if self.kind == "dynamic" => kind,
            _ => &self.kind,
        }
    }

    /// How the rest of its module names it, such as `aws_security_group.web` or `module.api`.
    pub fn symbol(&self) -> String {
        match self.kind.as_str() {
            "resource" => self.labels.join("."),
            "variable" => format!("var.{}", self.labels.join(".")),
            kind => format!("{kind}.{}", self.labels.join(".")),
        }
    }

    /// As Terraform does with an override file: each attribute, and each kind of block, is replaced whole.
    pub fn override_with(&mut self, other: &Block) {
        let is_replaced =
            |name: &str| other.attribute(name).is_some() || other.blocks.iter().any(|block| block.yields() == name);
        self.attributes.retain(|attribute| !is_replaced(&attribute.name));
        self.blocks.retain(|block| !is_replaced(block.yields()));
        self.attributes.extend_from_slice(&other.attributes);
        self.blocks.extend_from_slice(&other.blocks);
    }
}

impl Attribute {
    fn new(attribute: structure::Attribute, file: usize) -> Self {
        let value = attribute.value.span().unwrap_or_default();
        let start = attribute.key.span().map_or(value.start, |key| key.start);
        Self {
            name: attribute.key.as_str().to_owned(),
            span: Span { file, range: start..value.end },
            value_span: Span { file, range: value },
            value: Arc::new(attribute.value),
        }
    }

    /// For an attribute that holds an address, such as `to` or `from`.
    pub fn as_address(&self) -> String {
        match self.value.as_str() {
            Some(text) => text.to_owned(),
            None => self.value.to_string().trim().to_owned(),
        }
    }
}
