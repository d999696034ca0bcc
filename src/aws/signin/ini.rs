//! The syntax of the AWS config files, as the AWS CLI reads it. The SDK's parser refuses some of that, and silently
//! drops or shortens other parts.

use std::collections::BTreeMap;

/// Keys are in lower case. A value that starts with a line break holds settings of its own.
pub type IniSection = BTreeMap<String, String>;

/// The keys of this section apply to every other section of the file.
const DEFAULT_SECTION: &str = "DEFAULT";

/// The sections in order, or the line that is wrong and why. No message repeats a value, which may be a secret.
pub fn parse(text: &str) -> Result<Vec<(String, IniSection)>, (usize, String)> {
    let mut sections: Vec<(String, IniSection)> = Vec::new();
    // A line that is indented further than the last key goes on with that key's value.
    let mut last_key: Option<(String, usize)> = None;
    for (number, raw_line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let line = raw_line.trim();
        let indent = raw_line.len() - raw_line.trim_start().len();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }

        if let Some((key, key_indent)) = &last_key
            && indent > *key_indent
            && let Some((_, section)) = sections.last_mut()
            && let Some(value) = section.get_mut(key)
        {
            value.extend(["\n", line]);
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            if sections.iter().any(|(other, _)| other == name) {
                return Err((number, format!("[{name}] is there twice")));
            }
            sections.push((name.to_owned(), IniSection::new()));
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
    Ok(with_defaults(sections))
}

fn with_defaults(mut sections: Vec<(String, IniSection)>) -> Vec<(String, IniSection)> {
    let Some(index) = sections.iter().position(|(name, _)| name == DEFAULT_SECTION) else { return sections };
    let (_, defaults) = sections.remove(index);
    for (_, section) in &mut sections {
        for (key, value) in &defaults {
            section.entry(key.clone()).or_insert_with(|| value.clone());
        }
    }
    sections
}
