//! Works out the value of an expression. Whatever sgtui does not implement is unknown, never guessed.

use hcl_edit::expr::{
    Array, BinaryOp, BinaryOperator, Expression, ForExpr, Object, ObjectKey, Traversal, TraversalOperator, UnaryOp,
    UnaryOperator,
};
use hcl_edit::template::{Element, StringTemplate};
use hcl_edit::{Decorated, Span as _};

use super::module::symbol_of;
use super::value::Entries;
use super::{Attribute, Data, Evaluator, Place, ScopeId, Span, Value, functions};

/// What the names in an expression mean.
#[derive(Clone)]
pub struct Context<'a> {
    evaluator: &'a Evaluator<'a>,
    scope: ScopeId,
    file: usize,
    /// `each`, `count`, and the names that loops bring in. The last one counts.
    names: Vec<(String, Value)>,
}

impl<'a> Context<'a> {
    pub fn new(evaluator: &'a Evaluator<'a>, scope: ScopeId) -> Self {
        Self { evaluator, scope, file: 0, names: Vec::new() }
    }

    pub fn with(&self, name: &str, value: Value) -> Self {
        let mut inner = self.clone();
        inner.names.push((name.to_owned(), value));
        inner
    }

    pub fn attribute(&self, attribute: &Attribute) -> Value {
        Self { file: attribute.span.file, ..self.clone() }.value(&attribute.value)
    }

    fn place(&self, range: Option<std::ops::Range<usize>>) -> Option<Place> {
        Some(Place { span: Span { file: self.file, range: range? }, is_off_limits: false })
    }

    fn value(&self, expression: &Expression) -> Value {
        if !self.evaluator.may_go_on() {
            return Value::default();
        }
        let literal = |value: Value| Value { literal: self.place(expression.span()), ..value };
        match expression {
            Expression::Null(_) => literal(Data::Null.into()),
            Expression::Bool(flag) => literal(Data::Bool(*flag.value()).into()),
            Expression::Number(number) => literal(number.value().as_i64().map_or(Data::Unknown, Data::Number).into()),
            Expression::String(text) => literal(Value::text(text.value())),
            Expression::Array(array) => literal(self.array(array)),
            Expression::Object(object) => literal(self.object(object)),
            Expression::StringTemplate(template) => self.template(template),
            Expression::HeredocTemplate(_) => Value::default(),
            Expression::Parenthesis(inner) => self.value(inner.inner()),
            Expression::Variable(name) => self.named(name.as_str()).unwrap_or_default(),
            Expression::Conditional(choice) => {
                let condition = self.value(&choice.cond_expr);
                match condition.as_bool() {
                    Some(true) => self.value(&choice.true_expr).resting_on(&condition),
                    Some(false) => self.value(&choice.false_expr).resting_on(&condition),
                    None => Value::default(),
                }
            }
            Expression::FuncCall(call) if call.name.is_namespaced() || call.args.expand_final() => Value::default(),
            Expression::FuncCall(call) => {
                let arguments: Vec<Value> = call.args.iter().map(|argument| self.value(argument)).collect();
                functions::call(call.name.name.as_str(), &arguments)
            }
            Expression::Traversal(traversal) => self.traversal(traversal),
            Expression::UnaryOp(operation) => {
                let value = self.unary(operation).unwrap_or_default();
                if operation.expr.is_number() { literal(value) } else { value }
            }
            Expression::BinaryOp(operation) => self.binary(operation).unwrap_or_default(),
            Expression::ForExpr(each) => self.for_each(each).unwrap_or_default(),
        }
    }

    fn named(&self, name: &str) -> Option<Value> {
        self.names.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone())
    }

    fn array(&self, array: &Array) -> Value {
        let mut items = Vec::new();
        for expression in array.iter() {
            let mut item = self.value(expression);
            item.items.extend(self.place(expression.span()));
            items.push(item);
        }
        Value::list(items)
    }

    fn object(&self, object: &Object) -> Value {
        let mut entries = Entries::new();
        let mut is_assumed = false;
        for (key, item) in object.iter() {
            let name = match key {
                ObjectKey::Ident(name) => Value::text(name.as_str()),
                ObjectKey::Expression(expression) => self.value(expression),
            };
            let Some(text) = name.as_text() else { return Value::default() };
            is_assumed |= name.is_assumed;
            let mut value = self.value(item.expr());
            value.items.extend(self.place(key.span().zip(item.expr().span()).map(|(key, value)| key.start..value.end)));
            entries.insert(text, value);
        }
        Value { is_assumed, ..Value::map(entries) }
    }

    fn template(&self, template: &StringTemplate) -> Value {
        let elements: Vec<&Element> = template.iter().collect();
        if let [Element::Interpolation(only)] = elements[..] {
            return self.value(&only.expr);
        }
        let mut text = String::new();
        let mut is_assumed = false;
        for element in elements {
            let value = match element {
                Element::Literal(literal) => Value::text(literal.value()),
                Element::Interpolation(interpolation) => self.value(&interpolation.expr),
                Element::Directive(_) => Value::default(),
            };
            let Some(piece) = value.as_text().filter(|piece| piece.len() < functions::LONGEST) else {
                return Value::default();
            };
            text += &piece;
            is_assumed |= value.is_assumed;
        }
        Value { is_assumed, ..Value::text(&text) }
    }

    fn traversal(&self, traversal: &Traversal) -> Value {
        let is_local_name = traversal.expr.as_variable().is_some_and(|name| self.named(name.as_str()).is_some());
        match symbol_of(traversal) {
            Some((symbol, length)) if !is_local_name => {
                self.follow(self.evaluator.symbol(self.scope, &symbol), &traversal.operators[length..])
            }
            _ => self.follow(self.value(&traversal.expr), &traversal.operators),
        }
    }

    fn follow(&self, value: Value, operators: &[Decorated<TraversalOperator>]) -> Value {
        let Some((first, rest)) = operators.split_first() else { return value };
        let key = match first.value() {
            TraversalOperator::GetAttr(name) => Value::text(name.as_str()),
            TraversalOperator::Index(index) => self.value(index),
            TraversalOperator::LegacyIndex(index) => Value::text(&index.value().to_string()),
            TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => {
                let Data::List(items) = &value.data else { return Value::default() };
                let each = items.iter().map(|item| self.follow(item.clone(), rest));
                return Value::list(each.collect()).resting_on(&value);
            }
        };
        self.follow(value.get(&key), rest)
    }

    fn unary(&self, operation: &UnaryOp) -> Option<Value> {
        let operand = self.value(&operation.expr);
        let data = match operation.operator.value() {
            UnaryOperator::Neg => Data::Number(operand.as_number()?.checked_neg()?),
            UnaryOperator::Not => Data::Bool(!operand.as_bool()?),
        };
        Some(Value::from(data).resting_on(&operand))
    }

    fn binary(&self, operation: &BinaryOp) -> Option<Value> {
        let left = self.value(&operation.lhs_expr);
        let right = self.value(&operation.rhs_expr);
        if left.has_unknown() || right.has_unknown() {
            return None;
        }
        let order = || Some(left.as_number()?.cmp(&right.as_number()?));
        let data = match operation.operator.value() {
            BinaryOperator::Eq => Data::Bool(left.to_json() == right.to_json()),
            BinaryOperator::NotEq => Data::Bool(left.to_json() != right.to_json()),
            BinaryOperator::And => Data::Bool(left.as_bool()? && right.as_bool()?),
            BinaryOperator::Or => Data::Bool(left.as_bool()? || right.as_bool()?),
            BinaryOperator::Less => Data::Bool(order()?.is_lt()),
            BinaryOperator::LessEq => Data::Bool(order()?.is_le()),
            BinaryOperator::Greater => Data::Bool(order()?.is_gt()),
            BinaryOperator::GreaterEq => Data::Bool(order()?.is_ge()),
            BinaryOperator::Plus => Data::Number(left.as_number()?.checked_add(right.as_number()?)?),
            BinaryOperator::Minus => Data::Number(left.as_number()?.checked_sub(right.as_number()?)?),
            BinaryOperator::Mul => Data::Number(left.as_number()?.checked_mul(right.as_number()?)?),
            BinaryOperator::Div | BinaryOperator::Mod => return None,
        };
        Some(Value { is_assumed: left.has_assumed() || right.has_assumed(), ..data.into() })
    }

    fn for_each(&self, each: &ForExpr) -> Option<Value> {
        if each.grouping {
            return None;
        }
        let collection = self.value(&each.intro.collection_expr);
        let mut is_assumed = collection.is_assumed;
        let mut items = Vec::new();
        let mut entries = Entries::new();
        for (key, element) in collection.pairs()? {
            let places = element.items.clone();
            let mut inner = self.with(each.intro.value_var.as_str(), element);
            if let Some(name) = &each.intro.key_var {
                inner = inner.with(name.as_str(), key);
            }
            if let Some(filter) = &each.cond {
                let condition = inner.value(&filter.expr);
                is_assumed |= condition.is_assumed;
                if !condition.as_bool()? {
                    continue;
                }
            }
            // Taking the element out of the collection takes the result out too.
            let mut value = inner.value(&each.value_expr);
            value.items.extend(places);
            match &each.key_expr {
                Some(expression) => {
                    let key = inner.value(expression);
                    is_assumed |= key.is_assumed;
                    entries.insert(key.as_text()?, value);
                }
                None => items.push(value),
            }
        }
        let value = if each.key_expr.is_some() { Value::map(entries) } else { Value::list(items) };
        Some(Value { is_assumed, ..value })
    }
}
