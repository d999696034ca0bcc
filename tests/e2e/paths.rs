//! `reach` and `exposed` on networks that the AWS CLI has built on moto.

use crate::moto::user_in;
use crate::support::User;

/// A VPC with one subnet, and a group of the same name.
struct Vpc {
    id: String,
    subnet: String,
    route_table: String,
    group: String,
}

impl Vpc {
    /// Its range is `10.NUMBER.0.0/16`, and its one interface has `10.NUMBER.0.10`.
    fn create(user: &User, name: &str, number: u8) -> Self {
        let id = user.aws(&format!("create-vpc --cidr-block 10.{number}.0.0/16 --query Vpc.VpcId"));
        let subnet = create_subnet(user, &id, &format!("10.{number}.0.0/24"), 'a');
        let route_table = user.aws(&format!(
            "describe-route-tables --filters Name=vpc-id,Values={id} --query RouteTables[0].RouteTableId"
        ));
        let group = user.aws(&format!(
            "create-security-group --group-name {name} --description test --vpc-id {id} --query GroupId"
        ));
        user.aws(&format!(
            "create-network-interface --subnet-id {subnet} --groups {group} --private-ip-address 10.{number}.0.10"
        ));
        Self { id, subnet, route_table, group }
    }

    fn route(&self, user: &User, range: &str, target: &str) {
        user.aws(&format!(
            "create-route --route-table-id {} --destination-cidr-block {range} {target}",
            self.route_table
        ));
    }

    /// Returns a new subnet that has a route to an internet gateway.
    fn add_public_subnet(&self, user: &User, range: &str) -> String {
        let subnet = create_subnet(user, &self.id, range, 'b');
        let gateway = user.aws("create-internet-gateway --query InternetGateway.InternetGatewayId");
        user.aws(&format!("attach-internet-gateway --internet-gateway-id {gateway} --vpc-id {}", self.id));
        let table = user.aws(&format!("create-route-table --vpc-id {} --query RouteTable.RouteTableId", self.id));
        user.aws(&format!("associate-route-table --route-table-id {table} --subnet-id {subnet}"));
        user.aws(&format!(
            "create-route --route-table-id {table} --destination-cidr-block 0.0.0.0/0 --gateway-id {gateway}"
        ));
        subnet
    }
}

fn create_subnet(user: &User, vpc: &str, range: &str, zone: char) -> String {
    user.aws(&format!(
        "create-subnet --vpc-id {vpc} --cidr-block {range} --availability-zone ${{AWS_DEFAULT_REGION}}{zone} --query Subnet.SubnetId"
    ))
}

fn two_vpcs(user: &User) -> (Vpc, Vpc) {
    let vpcs = (Vpc::create(user, "app", 1), Vpc::create(user, "db", 2));
    user.ok("sgtui add db 'in postgres 10.1.0.0/16' --apply --yes");
    vpcs
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn a_peering_connection_needs_acceptance_and_a_route_on_both_sides() {
    let user = user_in("eu-south-2");
    let (app, db) = two_vpcs(&user);
    let peering = user.aws(&format!(
        "create-vpc-peering-connection --vpc-id {} --peer-vpc-id {} --query VpcPeeringConnection.VpcPeeringConnectionId",
        app.id, db.id
    ));
    let through_it = format!("--vpc-peering-connection-id {peering}");
    app.route(&user, "10.2.0.0/16", &through_it);
    user.ok("sgtui reach app db postgres").says("no: app to db").says("has not accepted it yet");

    user.aws(&format!("accept-vpc-peering-connection {through_it}"));
    user.ok("sgtui reach app db postgres").says("no: app to db").says(&db.route_table);

    db.route(&user, "10.1.0.0/16", &through_it);
    user.ok("sgtui reach app db postgres --exit-code").says(&peering);
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn a_private_subnet_reaches_the_internet_through_a_nat_gateway() {
    let user = user_in("af-south-1");
    let app = Vpc::create(&user, "app", 1);
    let public = app.add_public_subnet(&user, "10.1.1.0/24");
    user.ok("sgtui reach app 8.8.8.8 https").says("no: app to 8.8.8.8");

    let address = user.aws("allocate-address --query AllocationId");
    let gateway = user.aws(&format!(
        "create-nat-gateway --subnet-id {public} --allocation-id {address} --query NatGateway.NatGatewayId"
    ));
    app.route(&user, "0.0.0.0/0", &format!("--nat-gateway-id {gateway}"));
    user.ok("sgtui reach app 8.8.8.8 https --exit-code").says(&gateway);
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn a_transit_gateway_needs_routes_of_its_own() {
    let user = user_in("me-south-1");
    let (app, db) = two_vpcs(&user);
    let gateway = user.aws("create-transit-gateway --query TransitGateway.TransitGatewayId");
    let table = user.aws("describe-transit-gateways --query TransitGateways[0].Options.AssociationDefaultRouteTableId");
    let mut routes = Vec::new();
    for (vpc, range) in [(&app, "10.1.0.0/16"), (&db, "10.2.0.0/16")] {
        let attachment = user.aws(&format!(
            "create-transit-gateway-vpc-attachment --transit-gateway-id {gateway} --vpc-id {} --subnet-ids {} \
             --query TransitGatewayVpcAttachment.TransitGatewayAttachmentId",
            vpc.id, vpc.subnet
        ));
        let both = format!("--transit-gateway-route-table-id {table} --transit-gateway-attachment-id {attachment}");
        vpc.route(&user, "10.0.0.0/8", &format!("--transit-gateway-id {gateway}"));
        routes.push(format!("create-transit-gateway-route {both} --destination-cidr-block {range}"));
    }
    user.ok("sgtui reach app db postgres").says("no: app to db").says(&table);

    for route in routes {
        user.aws(&route);
    }
    // moto's reply leaves out which attachment a route leads to.
    user.ok("sgtui reach app db postgres").says("unknown: app to db").says("where its route for 10.2.0.0/16 leads");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn a_load_balancer_needs_a_listener_and_a_rule_at_its_target() {
    let user = user_in("ap-east-1");
    let app = Vpc::create(&user, "app", 1);
    let elb = |arguments: String| user.ok(&format!("aws elbv2 {arguments} --output text")).out.trim().to_owned();
    let public = app.add_public_subnet(&user, "10.1.1.0/24");
    let front = user
        .aws(&format!("create-security-group --group-name front --description x --vpc-id {} --query GroupId", app.id));
    user.ok("sgtui add front 'in http 10.1.0.0/16' --apply --yes");
    let balancer = elb(format!(
        "create-load-balancer --name shop --scheme internal --subnets {public} --security-groups {front} \
         --query LoadBalancers[0].LoadBalancerArn"
    ));
    // moto makes no interface for a load balancer.
    let path = balancer.split_once("loadbalancer/").unwrap().1;
    user.aws(&format!("create-network-interface --subnet-id {public} --groups {front} --description 'ELB {path}'"));
    user.ok("sgtui reach app shop http").says("no: app to").says("listener");

    let targets = elb(format!(
        "create-target-group --name shop --protocol HTTP --port 8080 --target-type ip --vpc-id {} \
         --query TargetGroups[0].TargetGroupArn",
        app.id
    ));
    elb(format!("register-targets --target-group-arn {targets} --targets Id=10.1.0.10"));
    elb(format!(
        "create-listener --load-balancer-arn {balancer} --protocol HTTP --port 80 \
         --default-actions Type=forward,TargetGroupArn={targets}"
    ));
    user.ok("sgtui reach app shop http").says("Missing in app: in tcp 8080 front");

    user.ok(&format!("sgtui add {} 'in tcp 8080 front' --apply --yes", app.group));
    user.ok("sgtui reach app shop http --exit-code");
}
