//! `--help`, with the commands grouped by job.

use clap::error::ErrorKind;
use clap::{Command, CommandFactory, Parser};

use super::args::Cli;

const JOBS: [(&str, &str); 9] = [
    ("Look", "groups list usage reach exposed blame compare graph"),
    ("Stage changes", "add edit remove replace group prefix-list attach detach follow compact import"),
    ("Review, apply and go back", "plan apply discard resolve confirm history undo"),
    ("In an emergency", "block unblock isolate release"),
    ("See and end what is temporary", "status expire expiry-job dismiss"),
    ("Find what is risky or unused", "audit explain waive flows tighten"),
    ("With Terraform", "backport review"),
    ("Save and compare", "export snapshot diff"),
    ("Set up", "doctor completions man reset serve"),
];

/// Parses the command line, or ends the process with the help or an error.
pub fn parse() -> Cli {
    match Cli::try_parse() {
        Ok(cli) => cli,
        Err(plain_help) if plain_help.kind() == ErrorKind::DisplayHelp => {
            // clap hands over its help as an error, so parsing again is the way to get the grouped help.
            let help = grouped().try_get_matches().err().unwrap_or(plain_help);
            help.exit()
        }
        Err(error) => error.exit(),
    }
}

/// clap has one heading for all commands, so they are hidden from it and listed here.
pub fn grouped() -> Command {
    let cli = Cli::command();
    let style = *cli.get_styles().get_header();
    let mut listing = String::new();
    for (job, names) in JOBS {
        listing += &format!("{style}{job}:{style:#}\n");
        for command in names.split(' ').filter_map(|name| cli.find_subcommand(name)) {
            listing += &format!("  {:<13}{}\n", command.get_name(), command.get_about().unwrap_or_default());
        }
        listing += "\n";
    }
    let template = format!("{{about}}\n\n{{usage-heading}} {{usage}} [COMMAND]\n\n{listing}{{all-args}}{{after-help}}");
    cli.mut_subcommands(|command| command.hide(true)).help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_one_job() {
        let mut listed: Vec<_> = JOBS.iter().flat_map(|(_, names)| names.split(' ')).map(str::to_owned).collect();
        let mut all: Vec<_> = Cli::command().get_subcommands().map(|command| command.get_name().to_owned()).collect();
        listed.sort();
        all.sort();
        assert_eq!(listed, all);
    }
}
