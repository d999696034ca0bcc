//! What a site has that is temporary, and what sees to its removal.

use super::{Acl, GroupId, LiveRule};

/// What a search by tags has found. With it, a review of one group can name what is overdue in any other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaggedAsTemporary {
    pub rules: Vec<(GroupId, LiveRule)>,
    /// Those with the mark of a block.
    pub acls: Vec<Acl>,
}

/// Whether the site has the Lambda function that `expiry-job` sets up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpiryJob {
    Installed,
    Absent,
}

impl ExpiryJob {
    pub const FUNCTION_NAME: &str = "sgtui-expiry";
}
