//! Where a root module keeps its state.

use std::path::PathBuf;

use serde::Deserialize;

use super::code::{Block, Module};
use super::json;
use crate::model::{Problem, refuse};

const DEFAULT_WORKSPACE: &str = "default";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateLocation {
    /// From the root module's folder.
    File(PathBuf),
    S3(S3State),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct S3State {
    pub bucket: String,
    pub key: String,
    pub region: Option<String>,
    pub profile: Option<String>,
    /// The bucket is at a server that the backend names, and not at AWS.
    pub has_own_endpoint: bool,
}

#[derive(Deserialize)]
struct InitRecord {
    backend: Option<Backend>,
}

#[derive(Default, Deserialize)]
struct Backend {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    config: BackendConfig,
}

/// A backend's config can hold keys too. Those are not read.
#[derive(Default, Deserialize)]
struct BackendConfig {
    path: Option<String>,
    workspace_dir: Option<String>,
    bucket: Option<String>,
    key: Option<String>,
    region: Option<String>,
    profile: Option<String>,
    workspace_key_prefix: Option<String>,
    endpoint: Option<String>,
    endpoints: Option<Endpoints>,
}

#[derive(Deserialize)]
struct Endpoints {
    s3: Option<String>,
}

/// `init_record` is the file `.terraform/terraform.tfstate`. It also has the settings that were given to `init` alone.
pub fn locate(root: &Module, init_record: Option<&str>, workspace: Option<&str>) -> Result<StateLocation, Problem> {
    let recorded = match init_record {
        Some(text) => json::parse::<InitRecord>(text, "what terraform init writes")?.backend,
        None => None,
    };
    let Backend { kind, config } = recorded.or_else(|| backend_in_code(root)).unwrap_or_default();
    let workspace = workspace.filter(|name| *name != DEFAULT_WORKSPACE);
    match kind.as_str() {
        "" | "local" => Ok(StateLocation::File(local_path(config, workspace))),
        "s3" => in_s3(config, workspace).map(StateLocation::S3),
        other => refuse!(
            "sgtui cannot read the state from the backend \"{other}\". Save the output of terraform state pull, and give \
             that file with --state"
        ),
    }
}

fn local_path(config: BackendConfig, workspace: Option<&str>) -> PathBuf {
    const FILE: &str = "terraform.tfstate";
    match workspace {
        Some(name) => [config.workspace_dir.as_deref().unwrap_or("terraform.tfstate.d"), name, FILE].iter().collect(),
        None => config.path.as_deref().unwrap_or(FILE).into(),
    }
}

fn in_s3(config: BackendConfig, workspace: Option<&str>) -> Result<S3State, Problem> {
    let (Some(bucket), Some(mut key)) = (config.bucket, config.key) else {
        refuse!("the code does not say which S3 bucket and key hold the state. Run terraform init there first")
    };
    if let Some(name) = workspace {
        let prefix = config.workspace_key_prefix.as_deref().unwrap_or("env:");
        key = format!("{prefix}/{name}/{key}").trim_start_matches('/').to_owned();
    }
    let has_own_endpoint = config.endpoint.or(config.endpoints.and_then(|endpoints| endpoints.s3)).is_some();
    Ok(S3State { bucket, key, region: config.region, profile: config.profile, has_own_endpoint })
}

fn backend_in_code(root: &Module) -> Option<Backend> {
    let mut settings = root.blocks_of("terraform").flat_map(|block| &block.blocks);
    let block: &Block = settings.find(|block| ["backend", "cloud"].contains(&block.kind.as_str()))?;
    let text = |name: &str| Some(block.attribute(name)?.value.as_str()?.to_owned());
    let has_endpoint = block.attribute("endpoint").or(block.attribute("endpoints")).is_some();
    let config = BackendConfig {
        path: text("path"),
        workspace_dir: text("workspace_dir"),
        bucket: text("bucket"),
        key: text("key"),
        region: text("region"),
        profile: text("profile"),
        workspace_key_prefix: text("workspace_key_prefix"),
        endpoint: has_endpoint.then(String::new),
        endpoints: None,
    };
    Some(Backend { kind: block.labels.first().unwrap_or(&block.kind).clone(), config })
}
