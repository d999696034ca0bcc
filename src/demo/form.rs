//! A request body in EC2's query protocol, and the ways to refuse one.

use std::collections::BTreeMap;

use crate::model::marks;

const JSON_ACTIONS: [&str; 13] = [
    "FilterLogEvents",
    "DescribeLogGroups",
    "GetServiceQuota",
    "ListAccounts",
    "LookupEvents",
    "ListFunctions",
    "GetFunctionConfiguration",
    "DescribeServices",
    "ListServices",
    "ListClusters",
    "DescribeComputeEnvironments",
    "BatchGetProjects",
    "ListProjects",
];

/// An error reply, with AWS's code.
#[derive(Debug)]
pub struct Refusal {
    pub code: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("InvalidParameterValue", message)
    }

    pub fn invalid_action(action: &str) -> Self {
        Self::new("InvalidAction", format!("The action {action} is not valid for this web service."))
    }

    pub fn unauthorized() -> Self {
        Self::new("UnauthorizedOperation", "You are not authorized to perform this operation.")
    }

    pub fn internal() -> Self {
        Self::new("InternalError", "An internal error has occurred.")
    }

    pub fn status(&self) -> u16 {
        match self.code {
            "UnauthorizedOperation" => 403,
            "ResourceNotFoundException" => 404,
            "DryRunOperation" => 412,
            "InternalError" => 500,
            "RequestLimitExceeded" => 503,
            _ => 400,
        }
    }
}

/// What a request's signature says of it.
pub struct SigningScope<'a> {
    pub key_id: &'a str,
    pub region: &'a str,
    pub service: &'a str,
}

impl<'a> SigningScope<'a> {
    pub fn of(authorization: &'a str) -> Self {
        let part = |index| authorization.split('/').nth(index);
        Self {
            key_id: part(0).unwrap_or_default(),
            region: part(2).unwrap_or(super::HOME_REGION),
            service: part(3).unwrap_or_default(),
        }
    }
}

/// Lambda names a function in the request's path. This turns that into a body, which is all that the stand-in looks at.
pub fn body_of(path: &str, body: &[u8]) -> String {
    let function = path.strip_suffix("/configuration").and_then(|start| start.rsplit_once("/functions/"));
    match function {
        Some((_, name)) => serde_json::json!({"FunctionName": name}).to_string(),
        None => String::from_utf8_lossy(body).into_owned(),
    }
}

/// The fields of a request, or of one structure within it.
#[derive(Debug, Default)]
pub struct RequestForm(BTreeMap<String, String>);

impl RequestForm {
    pub fn parse(service: &str, body: &str) -> Self {
        // The services that speak JSON name the action in a header. For the few that matter here, the body tells it too.
        let has = |field: &str| body.contains(&format!("\"{field}\":"));
        let action = match service {
            "servicequotas" => "GetServiceQuota",
            "organizations" => "ListAccounts",
            "cloudtrail" => "LookupEvents",
            "logs" if has("logGroupName") => "FilterLogEvents",
            "logs" => "DescribeLogGroups",
            "lambda" if has("FunctionName") => "GetFunctionConfiguration",
            "lambda" => "ListFunctions",
            "ecs" if has("services") => "DescribeServices",
            "ecs" if has("cluster") => "ListServices",
            "ecs" => "ListClusters",
            "batch" => "DescribeComputeEnvironments",
            "codebuild" if has("names") => "BatchGetProjects",
            "codebuild" => "ListProjects",
            _ => return Self(form_urlencoded::parse(body.as_bytes()).into_owned().collect()),
        };

        let json: BTreeMap<String, serde_json::Value> = serde_json::from_str(body).unwrap_or_default();
        let mut fields = BTreeMap::new();
        for (name, value) in json {
            let text = match value {
                serde_json::Value::String(text) => text,
                other => other.to_string(),
            };
            fields.insert(name, text);
        }
        fields.insert("Action".to_owned(), action.to_owned());
        Self(fields)
    }

    pub fn is_json(&self) -> bool {
        JSON_ACTIONS.contains(&self.action())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn required(&self, name: &str) -> Result<&str, Refusal> {
        self.get(name)
            .ok_or_else(|| Refusal::new("MissingParameter", format!("The request must contain the parameter {name}")))
    }

    pub fn number(&self, name: &str) -> Result<Option<i32>, Refusal> {
        let Some(text) = self.get(name) else { return Ok(None) };
        let number = text.parse().map_err(|_| Refusal::invalid(format!("Invalid value '{text}' for {name}")))?;
        Ok(Some(number))
    }

    pub fn action(&self) -> &str {
        self.get("Action").unwrap_or_default()
    }

    pub fn is_read(&self) -> bool {
        ["Describe", "Get", "List", "Lookup", "Assume", "BatchGet", "Filter", "Search"]
            .iter()
            .any(|start| self.action().starts_with(start))
    }

    pub fn is_mark(&self) -> bool {
        let is_mark = |tag: &RequestForm| tag.get("Key").is_some_and(marks::is_mark);
        ["CreateTags", "DeleteTags"].contains(&self.action()) && self.structures("Tag").iter().all(is_mark)
    }

    /// The read that shows what this write changes.
    pub fn shown_by(&self) -> &'static str {
        match self.action() {
            action if action.contains("PrefixList") => "DescribeManagedPrefixLists",
            action if action.contains("NetworkAcl") => "DescribeNetworkAcls",
            action if action.contains("NetworkInterface") => "DescribeNetworkInterfaces",
            _ => "DescribeSecurityGroupRules",
        }
    }

    pub fn is_dry_run(&self) -> bool {
        self.get("DryRun") == Some("true")
    }

    pub fn structure(&self, name: &str) -> RequestForm {
        let prefix = format!("{name}.");
        let fields = self
            .0
            .range(prefix.clone()..)
            .map_while(|(key, value)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone())));
        RequestForm(fields.collect())
    }

    /// The structures `NAME.1`, `NAME.2` and so on.
    pub fn structures(&self, name: &str) -> Vec<RequestForm> {
        (1..).map(|number| self.structure(&format!("{name}.{number}"))).take_while(|form| !form.0.is_empty()).collect()
    }

    /// The plain values `NAME.1`, `NAME.2` and so on.
    pub fn values(&self, name: &str) -> Vec<&str> {
        (1..).map_while(|number| self.get(&format!("{name}.{number}"))).collect()
    }
}
