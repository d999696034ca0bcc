//! How the terms of a query combine: side by side, with `OR`, with `NOT`, and in parentheses.

use std::iter::Peekable;
use std::vec::IntoIter;

use super::{Term, parse_terms};
use crate::model::{Problem, refuse};

const DEEPEST_NESTING: usize = 20;

/// Negation is pushed down to the terms, so there is no case for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Condition {
    /// The index of a term of the query.
    Term(usize),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Default for Condition {
    fn default() -> Self {
        Self::All(Vec::new())
    }
}

impl Condition {
    pub fn holds(&self, term_holds: &impl Fn(usize) -> bool) -> bool {
        match self {
            Self::Term(index) => term_holds(*index),
            Self::All(parts) => parts.iter().all(|part| part.holds(term_holds)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(term_holds)),
        }
    }

    /// Whether nothing can match without this term.
    pub fn requires(&self, index: usize) -> bool {
        !self.holds(&|other| other != index)
    }

    fn negated(self, terms: &mut [Term]) -> Self {
        let mut negate_each = |parts: Vec<Self>| parts.into_iter().map(|part| part.negated(terms)).collect();
        match self {
            Self::All(parts) => Self::Any(negate_each(parts)),
            Self::Any(parts) => Self::All(negate_each(parts)),
            Self::Term(index) => {
                terms[index].negated = !terms[index].negated;
                Self::Term(index)
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Token {
    Open,
    Close,
    Or,
    And,
    Not,
    Word(String),
}

/// One of the things that stand side by side, or on one side of an `OR`.
struct Operand {
    condition: Condition,
    /// `None` for text and for parentheses.
    field: Option<String>,
}

struct Parser {
    tokens: Peekable<IntoIter<Token>>,
    terms: Vec<Term>,
}

pub(super) fn parse(text: &str) -> Result<(Condition, Vec<Term>), Problem> {
    let tokens = tokenize(words(text)?);
    if tokens.is_empty() {
        return Ok((Condition::default(), Vec::new()));
    }
    let mut parser = Parser { tokens: tokens.into_iter().peekable(), terms: Vec::new() };
    let condition = parser.sequence(0)?;
    if parser.tokens.next().is_some() {
        refuse!("the query has a ) without a ( before it");
    }
    Ok((condition, parser.terms))
}

/// Splits at spaces outside double quotes. The quotes stay, to mark plain text.
fn words(text: &str) -> Result<Vec<String>, Problem> {
    let mut words = vec![String::new()];
    let mut quoted = false;
    for c in text.chars() {
        if c == '"' {
            quoted = !quoted;
        }
        match words.last_mut() {
            Some(word) if quoted || !c.is_whitespace() => word.push(c),
            _ => words.push(String::new()),
        }
    }
    if quoted {
        refuse!("a quote in the query is not closed");
    }
    words.retain(|word| !word.is_empty());
    Ok(joined_at_commas(words))
}

/// `port:22, 3389` is one term.
fn joined_at_commas(words: Vec<String>) -> Vec<String> {
    let mut joined: Vec<String> = Vec::new();
    for word in words {
        match joined.last_mut() {
            Some(last) if last.ends_with(',') || word.starts_with(',') => last.push_str(&word),
            _ => joined.push(word),
        }
    }
    joined
}

fn tokenize(words: Vec<String>) -> Vec<Token> {
    let mut tokens = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let mut rest = word.as_str();
        loop {
            if let Some(after) = rest.strip_prefix('(') {
                tokens.push(Token::Open);
                rest = after;
            } else if let Some(after) = rest.strip_prefix('!').filter(|after| after.starts_with('(')) {
                tokens.push(Token::Not);
                rest = after;
            } else {
                break;
            }
        }
        // A name such as web(old) keeps its own parentheses.
        let mut closes = 0;
        while rest.ends_with(')') && rest.matches(')').count() > rest.matches('(').count() {
            rest = &rest[..rest.len() - 1];
            closes += 1;
        }
        if !rest.is_empty() {
            let next = words.get(index + 1).map(String::as_str);
            tokens.push(token(rest, index, next));
        }
        tokens.extend(std::iter::repeat_n(Token::Close, closes));
    }
    tokens
}

/// In lower case an operator may also be text, or the start of a word that is still being typed.
fn token(word: &str, index: usize, next: Option<&str>) -> Token {
    let is_between_words = index > 0 && next.is_some();
    let is_before_a_field = next.is_some_and(|next| next.contains(':') || next.starts_with('('));
    match word {
        "OR" | "|" | "||" => Token::Or,
        "AND" | "&&" => Token::And,
        "NOT" => Token::Not,
        _ if word.eq_ignore_ascii_case("or") && is_between_words => Token::Or,
        _ if word.eq_ignore_ascii_case("and") && is_between_words => Token::And,
        _ if word.eq_ignore_ascii_case("not") && is_before_a_field => Token::Not,
        _ => Token::Word(word.to_owned()),
    }
}

impl Parser {
    /// Up to the end of the query, or to a closing parenthesis.
    fn sequence(&mut self, depth: usize) -> Result<Condition, Problem> {
        let mut choices: Vec<Vec<Operand>> = Vec::new();
        loop {
            let mut alternatives = vec![self.operand(depth)?];
            while self.tokens.next_if_eq(&Token::Or).is_some() {
                alternatives.push(self.operand(depth)?);
            }
            choices.push(alternatives);
            if matches!(self.tokens.peek(), None | Some(Token::Close)) {
                break;
            }
            self.tokens.next_if_eq(&Token::And);
        }
        if is_ambiguous(&choices) {
            refuse!("it is not clear which terms the OR joins. Add parentheses, as in dir:in (port:22 OR is:world)");
        }
        let any_of = |alternatives: Vec<Operand>| {
            Condition::Any(alternatives.into_iter().map(|operand| operand.condition).collect())
        };
        Ok(Condition::All(choices.into_iter().map(any_of).collect()))
    }

    fn operand(&mut self, depth: usize) -> Result<Operand, Problem> {
        if depth > DEEPEST_NESTING {
            refuse!("the query is nested more than {DEEPEST_NESTING} deep");
        }
        match self.tokens.next() {
            Some(Token::Word(word)) => self.word(&word).map_err(|problem| problem.at(format!("in \"{word}\""))),
            Some(Token::Not) => {
                let operand = self.operand(depth + 1)?;
                Ok(Operand { condition: operand.condition.negated(&mut self.terms), field: None })
            }
            Some(Token::Open) => {
                let condition = self.sequence(depth + 1)?;
                if self.tokens.next() != Some(Token::Close) {
                    refuse!("the query has a ( that is not closed");
                }
                Ok(Operand { condition, field: None })
            }
            Some(Token::Close) => refuse!("the query lacks a term before a )"),
            Some(Token::Or | Token::And) | None => {
                refuse!(
                    "a search term is missing. OR and AND need one on each side, and NOT needs one after it. To search for one of these words, put it in double quotes"
                )
            }
        }
    }

    fn word(&mut self, word: &str) -> Result<Operand, Problem> {
        let positive = word.strip_prefix('!').unwrap_or(word);
        let first = self.terms.len();
        self.terms.extend(parse_terms(positive)?);
        let condition = Condition::Any((first..self.terms.len()).map(Condition::Term).collect());
        if positive != word {
            return Ok(Operand { condition: condition.negated(&mut self.terms), field: None });
        }
        let field = word.split_once(':').map(|(field, _)| field.to_lowercase());
        Ok(Operand { condition, field })
    }
}

/// Search tools disagree on whether `a b OR c` means `a (b OR c)` or `(a b) OR c`, and the wrong one would hide rules or
/// remove too many. Only a choice between values of one field has an obvious meaning, as in `dir:in port:22 OR port:80`.
fn is_ambiguous(choices: &[Vec<Operand>]) -> bool {
    let has_or = choices.iter().any(|alternatives| alternatives.len() > 1);
    if choices.len() == 1 || !has_or {
        return false;
    }
    let mut fields = Vec::new();
    for alternatives in choices {
        let field = alternatives[0].field.as_ref();
        let is_one_field = field.is_some() && alternatives.iter().all(|other| other.field.as_ref() == field);
        if alternatives.len() > 1 && !is_one_field {
            return true;
        }
        // A field on both sides, as in `dir:in port:22 OR port:80 dir:out`, suggests two whole queries.
        if field.is_some() && fields.contains(&field) {
            return true;
        }
        fields.push(field);
    }
    false
}
