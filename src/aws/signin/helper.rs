//! Runs a `credential_process`: with no shell, as the AWS CLI does, and with the terminal if there is one.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;

use super::role_cache::CredentialsShape;
use super::{IssuedKeys, Prompts};

/// Long enough to sign in with a browser, and a revert must not wait for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperOutput {
    version: u32,
    #[serde(flatten)]
    credentials: CredentialsShape,
}

/// No error repeats what the helper printed on stdout.
pub async fn run(command: &str, prompts: &Prompts) -> Result<IssuedKeys, String> {
    // To shlex a `#` starts a comment, and to the AWS CLI it does not.
    let words = shlex::split(&command.replace('#', "\0")).unwrap_or_default();
    let words: Vec<String> = words.iter().map(|word| word.replace('\0', "#")).collect();
    let (program, arguments) = words.split_first().ok_or("its command has a quote that is not closed")?;

    let _loan = prompts.lend().await;
    let has_terminal = std::io::stderr().is_terminal();
    let child = tokio::process::Command::new(program)
        .args(arguments)
        .stdout(Stdio::piped())
        .stderr(if has_terminal { Stdio::inherit() } else { Stdio::piped() })
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| format!("{program} cannot be run: {error}"))?;
    let output = match tokio::time::timeout(LONGEST_WAIT, child.wait_with_output()).await {
        Ok(output) => output.map_err(|error| error.to_string())?,
        Err(_) => return Err(format!("{program} did not end in five minutes")),
    };

    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = if has_terminal {
            "see what it printed on the terminal, behind the console if that is open"
        } else {
            said.trim()
        };
        let message = format!("{program} ended with {}; {said}", output.status);
        return Err(message.trim_end_matches([';', ' ']).to_owned());
    }
    let printed = serde_json::from_slice::<HelperOutput>(&output.stdout).ok().filter(|output| output.version == 1);
    printed
        .and_then(|output| output.credentials.read())
        .ok_or_else(|| format!("{program} did not print JSON with Version 1, AccessKeyId and SecretAccessKey"))
}
