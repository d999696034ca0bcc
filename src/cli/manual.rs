//! `man`, and the test that keeps `docs/commands.md` true.

use std::io::Write;

use clap::CommandFactory;
use clap_mangen::Man;

use super::args::Cli;
use super::output::Output;
use crate::commands::{CommandResult, Exit};

/// Every command that does something itself, with its full name.
fn leaves(command: &clap::Command, name: &str) -> Vec<(String, clap::Command)> {
    if !command.has_subcommands() {
        return vec![(name.to_owned(), command.clone().bin_name(name))];
    }
    command.get_subcommands().flat_map(|inner| leaves(inner, &format!("{name} {}", inner.get_name()))).collect()
}

/// One page, with a section for each command.
pub fn man(out: &Output) -> CommandResult {
    out.write(|stdout| {
        let main = Man::new(Cli::command());
        main.render_title(stdout)?;
        main.render_name_section(stdout)?;
        main.render_synopsis_section(stdout)?;
        main.render_options_section(stdout)?;
        for (name, command) in leaves(&Cli::command(), "sgtui") {
            let help = command.disable_help_flag(true).term_width(72).render_help().to_string().replace('\\', "\\e");
            writeln!(stdout, ".SH \"{}\"\n.nf", name.to_uppercase())?;
            for line in help.lines() {
                writeln!(stdout, "\\&{}", line.replace('-', "\\-"))?;
            }
            writeln!(stdout, ".fi")?;
        }
        main.render_extra_section(stdout)
    });
    Ok(Exit::Done)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_reference_is_current() {
        let help = |command: clap::Command| {
            let text = command.disable_help_flag(true).term_width(110).render_help().to_string();
            format!("```text\n{}```\n", text.lines().map(|line| format!("{}\n", line.trim_end())).collect::<String>())
        };
        let mut page = format!(
            "# Commands\n\nGenerated from the program. [Scripting](scripting.md) has the JSON fields.\n\n{}",
            help(super::super::help::grouped())
        );
        for (name, command) in leaves(&Cli::command(), "sgtui") {
            page += &format!("\n## {name}\n\n{}", help(command));
        }
        crate::testing::assert_generated("docs/commands.md", &page);
    }
}
