//! Writes EC2's XML.

use std::collections::BTreeMap;
use std::fmt::Display;

/// XML that is being written, one element after another.
#[derive(Default)]
pub struct Xml(String);

impl Xml {
    pub fn field(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.nest(name, |xml| xml.0.push_str(&quick_xml::escape::escape(value.to_string())))
    }

    pub fn optional(&mut self, name: &str, value: Option<impl Display>) -> &mut Self {
        if let Some(value) = value { self.field(name, value) } else { self }
    }

    pub fn nest(&mut self, name: &str, content: impl FnOnce(&mut Self)) -> &mut Self {
        self.0.extend(["<", name, ">"]);
        content(self);
        self.0.extend(["</", name, ">"]);
        self
    }

    pub fn list<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        item: impl Fn(&mut Self, T),
    ) -> &mut Self {
        self.nest(name, |xml| xml.each_in("item", items, item))
    }

    /// A list as the services other than EC2 write it.
    pub fn members<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        item: impl Fn(&mut Self, T),
    ) -> &mut Self {
        self.nest(name, |xml| xml.each_in("member", items, item))
    }

    fn each_in<T>(&mut self, element: &str, items: impl IntoIterator<Item = T>, item: impl Fn(&mut Self, T)) {
        for value in items {
            self.nest(element, |xml| item(xml, value));
        }
    }

    /// Those services wrap a reply in one more element.
    pub fn into_result_of(self, action: &str) -> String {
        format!("<{action}Result>{}</{action}Result>", self.0)
    }

    pub fn name_tag(&mut self, name: Option<&str>) -> &mut Self {
        self.tags(&name.map(|name| ("Name".to_owned(), name.to_owned())).into_iter().collect())
    }

    pub fn tags(&mut self, tags: &BTreeMap<String, String>) -> &mut Self {
        self.list("tagSet", tags, |xml, (key, value)| {
            xml.field("key", key).field("value", value);
        })
    }

    pub fn raw(&mut self, xml: &str) {
        self.0.push_str(xml);
    }

    pub fn finish(self) -> String {
        self.0
    }
}
