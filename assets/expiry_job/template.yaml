AWSTemplateFormatVersion: "2010-09-09"
Description: Removes the security group rules and the network ACL blocks that sgtui made temporary, when their time is up

Parameters:
  AlarmEmail:
    Type: String
    Default: ""
    Description: Who gets an email when the job fails or stops. You can also subscribe to the stack's topic yourself.

Conditions:
  HasAlarmEmail:
    Fn::Not:
      - Fn::Equals: [{Ref: AlarmEmail}, ""]

Resources:
  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: /aws/lambda/sgtui-expiry
      RetentionInDays: 90

  Role:
    Type: AWS::IAM::Role
    Properties:
      Description: Lets sgtui's expiry job remove rules. It cannot add any.
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: remove-what-is-overdue
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Read
                Effect: Allow
                Action: [ec2:DescribeSecurityGroupRules, ec2:DescribeNetworkAcls]
                Resource: "*"
              - Sid: RemoveRules
                Effect: Allow
                Action: [ec2:RevokeSecurityGroupIngress, ec2:RevokeSecurityGroupEgress]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/*
              - Sid: LiftBlocks
                Effect: Allow
                Action: [ec2:DeleteNetworkAclEntry]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-acl/*
              - Sid: RemoveTheTagsOfBlocks
                Effect: Allow
                Action: [ec2:DeleteTags]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-acl/*
                Condition:
                  ForAllValues:StringLike: {"aws:TagKeys": ["sgtui:block:*"]}
                  # A request that names no tag would delete them all.
                  "Null": {"aws:TagKeys": "false"}
              - Sid: Log
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Logs}:*

  EveryMinute:
    Type: AWS::Events::Rule
    Properties:
      Description: Runs sgtui's expiry job
      ScheduleExpression: rate(1 minute)
      State: ENABLED
      Targets:
        - Id: function
          Arn: {"Fn::GetAtt": [Function, Arn]}

  PermissionToRun:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: {Ref: Function}
      Principal: events.amazonaws.com
      SourceArn: {"Fn::GetAtt": [EveryMinute, Arn]}

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties:
      TopicArn: {Ref: AlarmTopic}
      Protocol: email
      Endpoint: {Ref: AlarmEmail}

  FailureAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: >-
        sgtui's expiry job could not remove something, or has found a mistyped tag. Run sgtui status, and read the log
        group /aws/lambda/sgtui-expiry.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions:
        - {Name: FunctionName, Value: {Ref: Function}}
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [{Ref: AlarmTopic}]

  SilenceAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: sgtui's expiry job has not run for 15 minutes, so temporary rules and blocks may stay too long.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions:
        - {Name: FunctionName, Value: {Ref: Function}}
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [{Ref: AlarmTopic}]

  Function:
    Type: AWS::Lambda::Function
    Properties:
      # sgtui finds the job by this name.
      FunctionName: sgtui-expiry
      Description: Removes the rules and blocks that sgtui made temporary, when their time is up
      Runtime: python3.13
      Handler: index.handler
      MemorySize: 256
      Timeout: 55
      Role: {"Fn::GetAtt": [Role, Arn]}
      Code:
        ZipFile: |
