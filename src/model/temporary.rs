//! What a site has that is temporary, and what sees to its removal.

use super::{Acl, GroupId, LiveRule};

/// What a search by tags has found. With it, a review of one group can name what is overdue in any other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaggedAsTemporary {
    pub rules: Vec<(GroupId, LiveRule)>,
    /// Those with the mark of a block.
    pub acls: Vec<Acl>,
}

/// The state of the Lambda function that `expiry-job` sets up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpiryJob {
    /// It has lately done a whole round without an error.
    Working,
    /// The function exists, but is not run or keeps failing.
    Stalled,
    Absent,
}

impl ExpiryJob {
    pub const FUNCTION_NAME: &str = "sgtui-expiry";
    pub const LOG_GROUP: &str = "/aws/lambda/sgtui-expiry";
    /// What the function logs after a round without an error.
    pub const ROUND_COMPLETE: &str = "Round complete";
    pub const STALLED: &str = "The expiry job is installed, but has not had a run without errors in the last five \
        minutes. Unless it is new, check its schedule and the log group /aws/lambda/sgtui-expiry.";
}
