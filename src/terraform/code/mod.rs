//! Terraform's code: its files, its modules, and the values of its expressions.

mod evaluate;
mod file;
mod from_json;
mod functions;
mod module;
mod nesting;
mod scope;
mod value;

use std::path::PathBuf;
use std::sync::Arc;

pub use evaluate::Context;
pub use file::{Attribute, Block, FileKind, SourceFile, Span};
use hcl_edit::expr::{Expression, TraversalOperator};
pub use module::Module;
pub use scope::{Evaluator, Iteration, ScopeId};
pub use value::{Data, Place, Value};

use super::state::State;
use crate::analysis::ownership::SourceLine;
use crate::model::Problem;

pub const MOST_FILE_BYTES: u64 = 16 << 20;

/// The root modules that sgtui was given, with every module that they call. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Project {
    pub files: Vec<Arc<SourceFile>>,
    pub modules: Vec<Arc<Module>>,
    pub roots: Vec<Root>,
}

#[derive(Clone, Debug)]
pub struct Root {
    /// Its index among the modules.
    pub module: usize,
    pub state: Arc<State>,
    pub folder: PathBuf,
    /// What `--state` names.
    pub state_file: Option<PathBuf>,
}

impl Project {
    pub fn text(&self, span: &Span) -> &str {
        &self.files[span.file].text[span.range.clone()]
    }

    pub fn line_of(&self, span: &Span) -> SourceLine {
        self.files[span.file].line_at(span.range.start)
    }

    /// Where a resource is written that a plan of this root module names, such as `module.web["a"].aws_security_group.this`.
    pub fn line_of_address(&self, root: usize, address: &str) -> Option<SourceLine> {
        let names = names_in(address)?;
        let mut module = &self.modules[root];
        let mut rest = &names[..];
        while let [keyword, name, more @ ..] = rest
            && keyword == "module"
        {
            let call = module.block(&format!("module.{name}"))?;
            let child = module.children.get(name).map(|index| &self.modules[*index]);
            // A module from a registry is not in the repository, but its call is.
            let is_own = |child: &&Arc<Module>| child.files.iter().any(|file| self.files[*file].is_editable);
            let Some(child) = child.filter(is_own) else { return Some(self.line_of(&call.span)) };
            (module, rest) = (child, more);
        }
        Some(self.line_of(&module.block(&rest.join("."))?.span))
    }

    /// Gives a file another text.
    pub fn rewrite(&mut self, index: usize, text: String) -> Result<(), Problem> {
        let old = &self.files[index];
        let mut new = SourceFile::parse(index, old.path.to_path_buf(), text, old.kind)?;
        new.is_editable = old.is_editable;
        self.files[index] = Arc::new(new);
        for module in self.modules.iter_mut().filter(|module| module.files.contains(&index)) {
            let rebuilt = Module::of(module.files.clone(), &self.files);
            *module = Arc::new(Module { children: module.children.clone(), ..rebuilt });
        }
        Ok(())
    }
}

/// The parts of an address, without its keys and indices.
fn names_in(address: &str) -> Option<Vec<String>> {
    let Expression::Traversal(traversal) = address.parse().ok()? else { return None };
    let mut names = vec![traversal.expr.as_variable()?.as_str().to_owned()];
    for operator in &traversal.operators {
        if let TraversalOperator::GetAttr(name) = operator.value() {
            names.push(name.as_str().to_owned());
        }
    }
    Some(names)
}

/// Runs work that parses or evaluates code. Both recurse, so the work gets a stack that the deepest code fits in.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, Problem> + Send) -> Result<T, Problem> {
    const STACK_BYTES: usize = 256 << 20;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Problem::new(format!("cannot read the code: {error}")))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
