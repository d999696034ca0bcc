//! Runs docs/tutorial.md as a reader would.

use crate::support::User;

/// A command of the tutorial, and the lines that it shows of the output.
struct Step {
    command: String,
    shown: Vec<String>,
}

fn steps() -> Vec<Step> {
    let mut steps = Vec::new();
    for block in include_str!("../../docs/tutorial.md").split("```console\n").skip(1) {
        for line in block.lines().take_while(|line| *line != "```") {
            match line.strip_prefix("$ ") {
                Some(command) => steps.push(Step { command: command.to_owned(), shown: Vec::new() }),
                None => steps.last_mut().unwrap().shown.push(line.to_owned()),
            }
        }
    }
    steps
}

fn with_single_spaces(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn every_command_of_the_tutorial_prints_what_the_tutorial_shows() {
    let user = User::at("http://127.0.0.1:9", "eu-west-1");
    let steps = steps();
    assert!(steps.len() > 10);
    for Step { command, shown } in steps {
        // A reader answers the question that `--yes` answers here.
        let asks = command.contains(" apply") || command.contains("--apply");
        let output = user.sh(&format!("{command}{}", if asks { " --yes --accept-risk" } else { "" }));
        let expected_exit = if command.contains("--confirm") { 4 } else { 0 };
        let output = output.exits(expected_exit);
        let printed = with_single_spaces(&format!("{}{}", output.out, output.err));
        for part in shown.iter().flat_map(|line| line.split('…')) {
            assert!(printed.contains(&with_single_spaces(part)), "{command} does not print {part}:\n{printed}");
        }
    }
}
