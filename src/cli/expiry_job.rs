//! `expiry-job`: the CloudFormation template of the job that removes what is overdue.

use super::output::Output;
use crate::commands::{CommandResult, Exit};
use crate::present::plain;

/// It ends where the function's code goes.
const TEMPLATE: &str = include_str!("../../assets/expiry_job/template.yaml");
const FUNCTION: &str = include_str!("../../assets/expiry_job/function.py");
const INDENT_OF_THE_CODE: &str = "          ";

const HOW_TO_DEPLOY: &str = "\
Save the template with: sgtui expiry-job > sgtui-expiry.yaml

To deploy it to one account and region:
  aws cloudformation deploy --stack-name sgtui-expiry --template-file sgtui-expiry.yaml \\
    --capabilities CAPABILITY_IAM --parameter-overrides AlarmEmail=YOUR_ADDRESS

To deploy it to an organisation, from its management account:
  aws cloudformation create-stack-set --stack-set-name sgtui-expiry --template-body file://sgtui-expiry.yaml \\
    --capabilities CAPABILITY_IAM --parameters ParameterKey=AlarmEmail,ParameterValue=YOUR_ADDRESS \\
    --permission-model SERVICE_MANAGED --auto-deployment Enabled=true,RetainStacksOnAccountRemoval=false
  aws cloudformation create-stack-instances --stack-set-name sgtui-expiry \\
    --deployment-targets OrganizationalUnitIds=YOUR_ROOT_OR_OU_ID --regions YOUR_REGIONS
A stack set leaves out the management account, so deploy to that one on its own.

The job starts by removing whatever is overdue already. To see that first, run: sgtui status";

pub fn print(out: &Output) -> CommandResult {
    let code = FUNCTION.lines().map(|line| format!("{INDENT_OF_THE_CODE}{line}").trim_end().to_owned());
    out.lines(TEMPLATE.lines().map(plain).chain(code.map(plain)));
    out.notes(HOW_TO_DEPLOY.lines().map(plain));
    Ok(Exit::Done)
}
