//! The syntax of the AWS config files, as the AWS CLI reads it. The SDK's parser refuses some of that, and silently
//! drops or shortens other parts.

use std::collections::BTreeMap;

/// Keys are in lower case. A value that starts with a line break holds settings of its own.
pub type Section = BTreeMap<String, String>;

/// Its keys hold in every other section of the file.
const SHARED: &str = "DEFAULT";

/// The sections in order, or the line that is wrong and why. No message repeats a value, which may be a secret.
pub fn parse(text: &str) -> Result<Vec<(String, Section)>, (usize, String)> {
    let mut sections: Vec<(String, Section)> = Vec::new();
    // A line that is indented further than the last key goes on with that key's value.
    let mut last_key: Option<(String, usize)> = None;
    for (number, whole) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let line = whole.trim();
        let indent = whole.len() - whole.trim_start().len();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let continued = last_key.as_ref().filter(|(_, own)| indent > *own);
        if let Some(value) = continued.and_then(|(key, _)| sections.last_mut()?.1.get_mut(key)) {
            value.extend(["\n", line]);
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            if sections.iter().any(|(other, _)| other == name) {
                return Err((number, format!("[{name}] is there twice")));
            }
            sections.push((name.to_owned(), Section::new()));
            last_key = None;
        } else {
            let Some((_, section)) = sections.last_mut() else {
                return Err((number, "a setting comes before any [section]".to_owned()));
            };
            let (key, value) = line.split_once(['=', ':']).ok_or((number, "expected key = value".to_owned()))?;
            let key = key.trim().to_lowercase();
            if section.insert(key.clone(), value.trim().to_owned()).is_some() {
                return Err((number, "this key is set twice in one section".to_owned()));
            }
            last_key = Some((key, indent));
        }
    }
    let shared: Section = sections.extract_if(.., |(name, _)| name == SHARED).flat_map(|(_, keys)| keys).collect();
    Ok(sections.into_iter().map(|(name, own)| (name, shared.clone().into_iter().chain(own).collect())).collect())
}
