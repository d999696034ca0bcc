//! Rules as Terraform code: resources with the import blocks that adopt the live rules, or inline blocks.

use std::collections::HashSet;

use super::render::{self, RuleResource, string_literal};
use crate::analysis::ownership::{NextApply, Ownership, Style};
use crate::engine::RuleRow;
use crate::model::text::printable;
use crate::model::{Direction, Group, Problem, ResourceId, Snapshot, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ExportStyle {
    /// A resource for each rule, with an import block
    Resources,
    /// Blocks to paste into the group's own resource
    Inline,
}

pub struct Exporter<'a> {
    pub snapshot: &'a Snapshot,
    pub code: Option<&'a Ownership>,
    pub asked_style: Option<ExportStyle>,
}

impl Exporter<'_> {
    pub fn export(&self, groups: &[(&Group, Vec<RuleRow>)]) -> Result<String, Problem> {
        let mut taken_names = HashSet::new();
        let mut blocks = Vec::new();
        for (group, rows) in groups {
            blocks.push(format!("# {} ({})\n", printable(&group.name), printable(group.id.as_str())));
            for row in rows {
                let style = self.style_for(group, row.rule.key.direction)?;
                match (self.why_left_out(group, row), style) {
                    (Some(reason), _) => {
                        blocks.push(format!("# {reason}, and left out: {}\n", printable(&row.rule.key.to_string())));
                    }
                    (None, ExportStyle::Inline) => {
                        let arguments = render::inline_rule(row.rule, &(&group.id).into(), &string_literal);
                        blocks.push(render::block(row.rule.key.direction.pick("ingress", "egress"), &arguments, ""));
                    }
                    (None, ExportStyle::Resources) => blocks.extend(resource(group, row, &mut taken_names)),
                }
            }
        }
        Ok(blocks.join("\n"))
    }

    /// A resource beside inline rules is harmful: one apply imports the rule and revokes it.
    fn style_for(&self, group: &Group, direction: Direction) -> Result<ExportStyle, Problem> {
        let resource = ResourceId::from(&group.id);
        let name = self.snapshot.group_label(&group.id);
        let Some(code) = self.code.filter(|code| code.owner(&resource).is_some()) else {
            if self.asked_style.is_none() && group.seems_to_be_terraforms() {
                refuse!(
                    "{name} seems to be managed by Terraform, and sgtui cannot see how its code writes rules. The wrong \
                     style would make Terraform remove them. Give --code DIR, or choose --style resources or --style \
                     inline. To export only one group, write group:NAME"
                );
            }
            return Ok(self.asked_style.unwrap_or(ExportStyle::Resources));
        };
        let mut declarations = code.declarations(&resource).iter().filter(|own| own.direction == Some(direction));
        let is_inline = declarations.any(|own| matches!(own.style, Style::Inline | Style::PerhapsInline));
        let style = if is_inline { ExportStyle::Inline } else { ExportStyle::Resources };
        if self.asked_style.is_some_and(|asked| asked != style) {
            refuse!(
                "the code writes the rules of {name} in the other style, and mixing the two removes rules. Leave out --style"
            );
        }
        Ok(style)
    }

    fn why_left_out(&self, group: &Group, row: &RuleRow) -> Option<&'static str> {
        let outlook = self.code.zip(row.live).map(|(code, live)| code.of_rule(group, live, self.snapshot));
        if row.result().is_none() {
            Some("Staged to go")
        } else if !row.rule.is_readable() {
            Some("Not understood")
        } else if row.rule.tags.expiry().is_some() {
            // Terraform would make it again after it has expired.
            Some("Temporary")
        } else if outlook.is_some_and(|outlook| outlook.declared_by.is_some()) {
            let differs = outlook.is_some_and(|outlook| outlook.next_apply != NextApply::Keeps);
            Some(if differs { "In the code in another form (see backport)" } else { "In the code already" })
        } else {
            None
        }
    }
}

fn resource(group: &Group, row: &RuleRow, taken_names: &mut HashSet<String>) -> Vec<String> {
    let name = render::free_name(&format!("{} {}", group.name, row.rule.key), |name| taken_names.contains(name));
    let resource = render::rule_resource(row.rule, &(&group.id).into(), RuleResource::Newer, &string_literal);
    let mut blocks = vec![resource.named(&name)];
    if let Some(id) = row.live.and_then(|live| live.id.aws_id()) {
        blocks.push(render::import(&format!("{}.{name}", resource.type_name), id));
    }
    taken_names.insert(name);
    blocks
}
