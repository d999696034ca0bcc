//! The organisation: listing its accounts, and assuming a role in one.

use super::account::FakeAccount;
use super::form::{Refusal, RequestForm};
use super::xml::Xml;

const ACCOUNTS_PER_PAGE: usize = 20;

/// Any account but the one that manages them is denied.
pub fn list_accounts(caller: &FakeAccount, form: &RequestForm) -> Result<String, Refusal> {
    if caller.members.is_empty() {
        return Err(Refusal::new("AccessDeniedException", "You don't have permissions to access this resource."));
    }
    let first = form.number("NextToken")?.unwrap_or_default() as usize;
    let accounts = caller.all().skip(first).take(ACCOUNTS_PER_PAGE);
    let page: Vec<_> = accounts
        .map(|account| serde_json::json!({"Id": account.id, "Name": account.name, "State": "ACTIVE"}))
        .collect();
    let next = first + ACCOUNTS_PER_PAGE;
    let next_token = if next <= caller.members.len() { Some(next.to_string()) } else { None };
    Ok(serde_json::json!({"Accounts": page, "NextToken": next_token}).to_string())
}

/// The keys name their account, which is how later requests are told apart.
pub fn assume_role(root: &FakeAccount, form: &RequestForm) -> Result<String, Refusal> {
    let arn = form.required("RoleArn")?;
    let account = root.all().find(|account| arn.split(':').nth(4) == Some(&account.id));
    let account =
        account.ok_or_else(|| Refusal::new("AccessDenied", format!("The caller is not authorized to assume {arn}")))?;
    let mut xml = Xml::default();
    xml.nest("AssumeRoleResult", |xml| {
        xml.nest("Credentials", |xml| {
            xml.field("AccessKeyId", format!("ASIA{}", account.id)).field("SecretAccessKey", "made-up");
            xml.field("SessionToken", "made-up").field("Expiration", "2999-01-01T00:00:00Z");
        });
    });
    Ok(xml.finish())
}
