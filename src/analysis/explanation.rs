//! What each finding means, why it matters and what to do, from `assets/findings.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Explanation {
    pub code: String,
    /// The usual one. `meaning` names the exceptions.
    pub severity: String,
    /// The review, the audit or both.
    pub found_by: String,
    pub meaning: String,
    pub consequence: String,
    pub advice: String,
}

#[derive(Default, Deserialize)]
struct Explanations {
    finding: Vec<Explanation>,
}

impl Explanation {
    /// Errors first, then dangers, then warnings.
    pub fn all() -> &'static [Self] {
        // The tests fail if the file cannot be parsed.
        static ALL: LazyLock<Explanations> =
            LazyLock::new(|| toml::from_str(include_str!("../../assets/findings.toml")).unwrap_or_default());
        &ALL.finding
    }

    pub fn of(code: &str) -> Option<&'static Self> {
        Self::all().iter().find(|explanation| explanation.code == code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_of_findings_is_current() {
        let mut page = "# Findings\n\nA finding is something that a review or the audit has found wrong. Each has a code, \
                        and `sgtui explain CODE` prints its entry\nfrom this page. In the console, press `x`. The page is generated \
                        from the program.\n\n\
                        | Severity | What it does |\n|---|---|\n\
                        | error | The plan cannot be sent |\n\
                        | danger | The plan is sent only if you type `accept` or give `--accept-risk` |\n\
                        | warning | It is only shown |\n\n\
                        A review judges only what your edits change, so an old fault in a group does not hold up a fix beside it.\n\
                        The audit judges the rules that are in AWS now.\n"
            .to_owned();
        for Explanation { code, severity, found_by, meaning, consequence, advice } in Explanation::all() {
            page += &format!(
                "\n## {code}\n\nSeverity: {severity}. Found by: {found_by}.\n\n\
                 {meaning}\n\n- **Why it matters:** {consequence}\n- **What to do:** {advice}\n"
            );
        }
        crate::testing::assert_generated("docs/findings.md", &page);
    }

    #[test]
    fn every_code_of_the_audit_is_explained() {
        for code in crate::analysis::audit::CODES {
            assert!(Explanation::of(code).is_some(), "{code}");
        }
    }
}
