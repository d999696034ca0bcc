//! A team's policy file. `docs/policy.md` describes it.

use std::path::Path;
use std::sync::Arc;

use regex::Regex;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::files;
use crate::analysis::policy::{Demand, Expectation, Policy, Scope, Section, UnknownNames};
use crate::analysis::query::Query;
use crate::analysis::reach::{EndWord, Reachability};
use crate::model::time::parse_duration;
use crate::model::{AccountId, Problem, Traffic, refuse, traffic_syntax};

const VERSION: u64 = 1;
const MOST_BYTES: u64 = 1 << 20;
const MOST_SECTIONS: usize = 500;

type Text = Spanned<String>;
type List = Option<Spanned<Vec<Spanned<Value>>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyShape {
    version: Option<Spanned<u64>>,
    public_ports: List,
    max_temporary: Option<Text>,
    #[serde(default)]
    require: Vec<Spanned<RequireShape>>,
    #[serde(default)]
    forbid: Vec<Spanned<ForbidShape>>,
    #[serde(default)]
    expect: Vec<Spanned<ExpectShape>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequireShape {
    name: Option<String>,
    reason: Option<Text>,
    description: Option<Text>,
    second_person: Option<Spanned<bool>>,
    accounts: List,
    regions: List,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ForbidShape {
    name: Option<String>,
    query: Text,
    #[serde(default)]
    allow_unknown_names: bool,
    accounts: List,
    regions: List,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectShape {
    name: Option<String>,
    from: Text,
    to: Text,
    traffic: Spanned<Value>,
    answer: Spanned<Value>,
    accounts: List,
    regions: List,
}

pub fn load(path: &Path) -> Result<Policy, Problem> {
    parse(&files::read_text(path, MOST_BYTES)?, path)
}

pub fn parse(text: &str, path: &Path) -> Result<Policy, Problem> {
    // A newer version is named as such, whether or not it has keys that this one lacks.
    let version = text.parse::<toml::Table>().ok().and_then(|table| table.get("version")?.as_integer());
    files::check_version(version.unwrap_or_default().unsigned_abs(), VERSION, path)
        .map_err(|error| Problem::new(error.0))?;

    let mut reader = PolicyReader { text, policy: Policy { file: path.display().to_string(), sections: Vec::new() } };
    let shape: PolicyShape = toml::from_str(text)
        .map_err(|error| Problem::new(error.message()).at(reader.place(error.span().map_or(0, |span| span.start))))?;
    if shape.require.len() + shape.forbid.len() + shape.expect.len() > MOST_SECTIONS {
        refuse!("{} has more than the limit of {MOST_SECTIONS} sections", path.display());
    }
    reader.read(&shape)?;
    Ok(reader.policy)
}

struct PolicyReader<'a> {
    text: &'a str,
    policy: Policy,
}

impl PolicyReader<'_> {
    fn place(&self, offset: usize) -> String {
        let line = 1 + self.text[..offset].matches('\n').count();
        format!("{}:{line}", self.policy.file)
    }

    /// A failure names the value's line.
    fn value<S, T>(&self, value: &Spanned<S>, parse: impl Fn(&S) -> Result<T, Problem>) -> Result<T, Problem> {
        parse(value.get_ref()).map_err(|problem| problem.at(self.place(value.span().start)))
    }

    fn items<T>(&self, list: &List, parse: impl Fn(&str) -> Result<T, Problem>) -> Result<Vec<T>, Problem> {
        let items = list.iter().flat_map(Spanned::get_ref);
        items.map(|item| self.value(item, |value| parse(&as_text(value)))).collect()
    }

    fn add<S>(&mut self, name: &str, at: &Spanned<S>, scope: &Scope, demand: Demand) {
        let place = self.place(at.span().start);
        self.policy.sections.push(Arc::new(Section { name: name.to_owned(), place, scope: scope.clone(), demand }));
    }

    fn read(&mut self, shape: &PolicyShape) -> Result<(), Problem> {
        if shape.version.as_ref().is_none_or(|version| *version.get_ref() != VERSION) {
            let offset = shape.version.as_ref().map_or(0, |version| version.span().start);
            return Err(Problem::new(format!("a policy must begin with version = {VERSION}")).at(self.place(offset)));
        }
        let everywhere = Scope::default();
        if let Some(list) = &shape.public_ports {
            let allowed = self.items(&shape.public_ports, public_traffic)?.concat();
            self.add("public_ports", list, &everywhere, Demand::PublicPorts(allowed));
        }
        if let Some(text) = &shape.max_temporary {
            let longest = self.value(text, |text| parse_duration(text))?;
            self.add("max_temporary", text, &everywhere, Demand::MaxTemporary(longest));
        }
        for section in &shape.require {
            self.read_requirement(section)?;
        }
        for section in &shape.forbid {
            let ForbidShape { name, query, allow_unknown_names, accounts, regions } = section.get_ref();
            let text = query.get_ref().clone();
            let unknown_names = if *allow_unknown_names { UnknownNames::AreAllowed } else { UnknownNames::AreMistakes };
            let demand = Demand::Forbid { query: self.value(query, |text| parse_query(text))?, text, unknown_names };
            self.add(name.as_ref().unwrap_or(query.get_ref()), section, &self.scope(accounts, regions)?, demand);
        }
        for section in &shape.expect {
            self.read_expectation(section)?;
        }
        Ok(())
    }

    fn read_requirement(&mut self, section: &Spanned<RequireShape>) -> Result<(), Problem> {
        let RequireShape { name, reason, description, second_person, accounts, regions } = section.get_ref();
        if reason.is_none() && description.is_none() && second_person.is_none() {
            let problem = Problem::new("[[require]] needs reason, description or second_person");
            return Err(problem.at(self.place(section.span().start)));
        }
        let scope = self.scope(accounts, regions)?;
        let name_or = |key| name.as_deref().unwrap_or(key);
        if let Some(pattern) = reason {
            let demand = Demand::Reason(self.value(pattern, |text| parse_pattern(text))?);
            self.add(name_or("reason"), pattern, &scope, demand);
        }
        if let Some(pattern) = description {
            let demand = Demand::Description(self.value(pattern, |text| parse_pattern(text))?);
            self.add(name_or("description"), pattern, &scope, demand);
        }
        if let Some(is_on) = second_person
            && *is_on.get_ref()
        {
            self.add(name_or("second_person"), is_on, &scope, Demand::SecondPerson);
        }
        Ok(())
    }

    fn read_expectation(&mut self, section: &Spanned<ExpectShape>) -> Result<(), Problem> {
        let ExpectShape { name, from, to, traffic, answer, accounts, regions } = section.get_ref();
        let expectation = Expectation {
            from: self.value(from, |word| parse_end(word))?,
            to: self.value(to, |word| parse_end(word))?,
            traffic: self.value(traffic, |value| traffic_syntax::parse(&as_text(value)))?,
            answer: self.value(answer, |value| parse_answer(&as_text(value)))?,
        };
        let name = name.clone().unwrap_or_else(|| format!("{} to {}", expectation.from, expectation.to));
        self.add(&name, section, &self.scope(accounts, regions)?, Demand::Expect(expectation));
        Ok(())
    }

    fn scope(&self, accounts: &List, regions: &List) -> Result<Scope, Problem> {
        if let Some(empty) = [accounts, regions].into_iter().flatten().find(|list| list.get_ref().is_empty()) {
            let problem = Problem::new("this list is empty. To make the section hold everywhere, leave the list out");
            return Err(problem.at(self.place(empty.span().start)));
        }
        Ok(Scope { accounts: self.items(accounts, parse_account)?, regions: self.items(regions, parse_region)? })
    }
}

/// Ports and accounts may be written as numbers.
fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A bare port stands for TCP and UDP, since HTTPS uses both.
fn public_traffic(text: &str) -> Result<Vec<Traffic>, Problem> {
    if !text.starts_with(|character: char| character.is_ascii_digit()) {
        return traffic_syntax::parse_list(text);
    }
    let ports = traffic_syntax::parse_ports(text)?;
    Ok(vec![Traffic::Tcp(ports), Traffic::Udp(ports)])
}

fn parse_account(text: &str) -> Result<AccountId, Problem> {
    AccountId::parse(text)
        .ok_or_else(|| Problem::new(format!("{text} is not an account ID. Write its 12 digits in quotes")))
}

fn parse_region(text: &str) -> Result<String, Problem> {
    let (area, number) = text.rsplit_once('-').unwrap_or_default();
    let is_an_area = area.contains('-') && area.chars().all(|letter| letter.is_ascii_lowercase() || letter == '-');
    if !is_an_area || number.parse::<u8>().is_err() {
        refuse!("{text} is not a region. Write it like eu-west-1");
    }
    Ok(text.to_owned())
}

fn parse_pattern(text: &str) -> Result<Regex, Problem> {
    Regex::new(text).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Problem::new(format!("this is not a regular expression: {cause}"))
    })
}

fn parse_end(word: &str) -> Result<String, Problem> {
    if word.trim().is_empty() {
        refuse!("name a group, an instance, an address or internet here");
    }
    EndWord::parse(word.trim())?;
    Ok(word.trim().to_owned())
}

fn parse_answer(word: &str) -> Result<Reachability, Problem> {
    match word {
        "yes" => Ok(Reachability::Yes),
        "no" => Ok(Reachability::No),
        _ => refuse!("the answer must be \"yes\" or \"no\""),
    }
}

/// A query that can never match would pass every change, so the usual slips are refused.
fn parse_query(text: &str) -> Result<Query, Problem> {
    let query = Query::parse(text)?;
    if query.is_empty() {
        refuse!("the query is empty");
    }
    if let Some(state) = query.state_of_a_live_rule() {
        refuse!(
            "a policy cannot use is:{state}, because that is not known before a rule is sent. To keep the internet away \
             from something, use [[expect]] with from = \"internet\""
        );
    }
    if let Some((word, term)) = query.mistaken_word() {
        refuse!("this would search for the text {word}. Write {term}");
    }
    if let Some(field) = query.repeated_field() {
        refuse!(
            "the query has more than one {field}, and a space means AND. To forbid each of them, put OR between them"
        );
    }
    Ok(query)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Policy, Problem> {
        parse(text, Path::new("team.toml"))
    }

    #[test]
    fn the_sample_of_version_1_opens_whole() {
        let policy = read(include_str!("../../tests/fixtures/v6/policy.toml")).unwrap();
        let names: Vec<&str> = policy.sections.iter().map(|section| section.name.as_str()).collect();
        let expected =
            ["public_ports", "max_temporary", "reason", "description", "second_person", "no ssh", "app to db-main"];
        assert_eq!(names, expected);
    }

    #[test]
    fn an_error_names_its_line() {
        for (sections, place) in [
            ("public_port = [443]", 2),
            ("public_ports = [\n443,\n70000]", 4),
            ("max_temporary = 'a while'", 2),
            ("[[require]]\nreason = 'INC-('", 3),
            ("[[require]]\nname = 'demands nothing'", 2),
            ("[[forbid]]\nquery = 'prot:22'", 3),
            ("[[forbid]]\nquery = 'port:22 port:3389'", 3),
            ("[[forbid]]\nquery = 'is:idle'", 3),
            ("[[forbid]]\nquery = 'port:22'\naccounts = ['prod']", 4),
            ("[[forbid]]\nquery = 'port:22'\nregions = []", 4),
            ("[[expect]]\nfrom = 'a'\nto = 'b'\ntraffic = 'ssh'\nanswer = 'maybe'", 6),
        ] {
            let message = read(&format!("version = 1\n{sections}\n")).unwrap_err().message;
            assert!(message.starts_with(&format!("team.toml:{place}: ")), "{sections}: {message}");
        }
    }

    #[test]
    fn an_empty_file_is_no_policy_that_allows_everything() {
        assert!(read("").unwrap_err().message.contains("version = 1"));
    }
}
