//! Why AWS denied a call, and who can change that. Only some causes are in the caller's own IAM policy.

/// The words with which AWS names a kind of policy, and what to do about each.
const POLICIES: [(&str, &str); 7] = [
    (
        "service control policy",
        "A service control policy of your organization forbids this call or this region. Only the organization's \
         administrators can change that.",
    ),
    (
        "resource control policy",
        "A resource control policy of your organization forbids it. Only the organization's administrators can change that.",
    ),
    ("permissions boundary", "The caller's permissions boundary forbids it, so that boundary has to change."),
    ("session policy", "The session policy of these credentials forbids it. Sign in without that policy."),
    ("VPC endpoint policy", "The policy of the VPC endpoint that the call went through forbids it."),
    ("resource-based policy", "The policy of the resource itself, such as a bucket or a key, forbids it."),
    ("explicit deny", "A Deny statement in the caller's IAM policy forbids it, and no Allow can override that."),
];

/// `said` is AWS's own message.
pub fn explain(action: &str, said: &str) -> String {
    let advice = match POLICIES.iter().find(|(words, _)| said.contains(words)) {
        Some((_, advice)) => (*advice).to_owned(),
        None => format!("Add {} to the caller's IAM policy.", permission(action, said)),
    };
    format!("not allowed to call {action}. {advice} AWS said: {said}")
}

/// The IAM action that is missing. It is not always named like the call: reading an encrypted object also takes
/// `kms:Decrypt`.
fn permission<'a>(action: &'a str, said: &'a str) -> &'a str {
    let named = said.split_once("to perform: ").and_then(|(_, rest)| rest.split_whitespace().next());
    named.unwrap_or(match action {
        "ListObjectsV2" => "s3:ListBucket",
        "GetObject" => "s3:GetObject",
        other => other,
    })
}

#[cfg(test)]
mod tests {
    use super::explain;
    use crate::testing::assert_says;

    #[test]
    fn a_policy_that_is_not_the_callers_own_is_named() {
        for (said, cause) in [
            ("with an explicit deny in a service control policy", "organization's administrators"),
            ("because no service control policy allows the ec2:DescribeVpcs action", "organization's administrators"),
            ("because no permissions boundary allows the ec2:DescribeVpcs action", "that boundary has to change"),
            ("with an explicit deny in an identity-based policy", "A Deny statement"),
        ] {
            let message = explain("DescribeVpcs", said);
            assert_says(&message, cause);
            assert!(!message.contains("Add "), "{message}");
        }
    }

    #[test]
    fn the_permission_to_add_is_the_one_that_iam_knows() {
        assert_says(explain("ListObjectsV2", "Access Denied"), "Add s3:ListBucket to");
        assert_says(
            explain("GetObject", "User: x is not authorized to perform: kms:Decrypt on y"),
            "Add kms:Decrypt to",
        );
    }
}
