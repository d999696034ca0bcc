//! Small changes to a file's text. Everything around them stays byte for byte.

use std::cmp::Reverse;
use std::ops::Range;

use crate::terraform::code::{Place, Project, Span, Value};

#[derive(Clone, Debug)]
pub struct TextEdit {
    span: Span,
    text: String,
    /// It adds or removes an attribute, which moves the equals signs of its neighbours.
    shifts_alignment: bool,
}

/// `None` if an edit is in a file that is not the user's to edit, or leaves one that does not parse.
pub fn applied(project: &Project, mut edits: Vec<TextEdit>) -> Option<Project> {
    edits.sort_by_key(|edit| (edit.span.file, Reverse(edit.span.range.start), Reverse(edit.span.range.end)));
    let mut edited = project.clone();
    for in_one_file in edits.chunk_by(|one, other| one.span.file == other.span.file) {
        let index = in_one_file[0].span.file;
        let file = Some(&project.files[index]).filter(|file| file.is_editable)?;
        let newline = if file.text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut text = file.text.clone();
        let mut untouched_end = text.len();
        for edit in in_one_file {
            // Two removals may both take the blank line or the comma between them.
            let range = edit.span.range.start..edit.span.range.end.min(untouched_end);
            let new_text = edit.text.replace('\n', newline);
            text.replace_range(range.clone(), &new_text);
            untouched_end = range.start;
            if edit.shifts_alignment && in_one_file.len() == 1 {
                text = realigned(&text, range.start..range.start + new_text.len());
            }
        }
        edited.rewrite(index, text).ok()?;
    }
    Some(edited)
}

pub fn replace(span: &Span, text: impl Into<String>) -> TextEdit {
    TextEdit { span: span.clone(), text: text.into(), shifts_alignment: false }
}

/// Replaces a block by an attribute, or an attribute by a block.
pub fn swap(span: &Span, text: impl Into<String>) -> TextEdit {
    TextEdit { shifts_alignment: true, ..replace(span, text) }
}

/// The name and the value, if the line is a whole attribute.
fn as_attribute(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once(" = ")?;
    let is_whole = !value.trim_end().ends_with(['{', '[', '(']) && !value.starts_with("<<");
    (is_whole && hcl_edit::Ident::try_new(name.trim()).is_ok()).then_some((name.trim_end(), value))
}

/// Lines up the attributes that adjoin the edited bytes, as `terraform fmt` does.
fn realigned(text: &str, edited: Range<usize>) -> String {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let mut result = String::new();
    let mut start = 0;
    let near = line_start(text, edited.start)..=line_end(text, edited.end);
    for run in lines.chunk_by(|one, next| as_attribute(one).is_some() == as_attribute(next).is_some()) {
        let end = start + run.iter().map(|line| line.len()).sum::<usize>();
        let attributes: Vec<(&str, &str)> = run.iter().filter_map(|line| as_attribute(line)).collect();
        match attributes.iter().map(|(name, _)| name.len()).max() {
            Some(width) if start <= *near.end() && end >= *near.start() => {
                result.extend(attributes.iter().map(|(name, value)| format!("{name:<width$} = {value}")));
            }
            _ => result += &text[start..end],
        }
        start = end;
    }
    result
}

fn at(span: &Span, range: Range<usize>, text: impl Into<String>) -> TextEdit {
    replace(&Span { file: span.file, range }, text)
}

pub fn editable(place: &Place) -> Option<&Span> {
    (!place.is_off_limits).then_some(&place.span)
}

fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |newline| newline + 1)
}

/// Just after the line's newline.
fn line_end(text: &str, offset: usize) -> usize {
    text[offset..].find('\n').map_or(text.len(), |newline| offset + newline + 1)
}

pub fn indent_of<'a>(project: &'a Project, span: &Span) -> &'a str {
    let text = &project.files[span.file].text;
    let line = &text[line_start(text, span.range.start)..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// The span's lines, if nothing else is on them but a comma and a comment.
fn own_lines(text: &str, range: &Range<usize>) -> Option<Range<usize>> {
    let lines = line_start(text, range.start)..line_end(text, range.end);
    let after = text[range.end..lines.end].trim().trim_start_matches(',').trim_start();
    let is_alone = text[lines.start..range.start].trim().is_empty()
        && (after.is_empty() || after.starts_with('#') || after.starts_with("//"));
    is_alone.then_some(lines)
}

/// Adds lines after the block or the attribute, with a blank line in between.
pub fn insert_after(project: &Project, span: &Span, lines: &str) -> TextEdit {
    let text = &project.files[span.file].text;
    let end = line_end(text, span.range.end);
    let separator = if text[..end].ends_with('\n') { "\n" } else { "\n\n" };
    at(span, end..end, format!("{separator}{lines}"))
}

/// Adds lines at the end of a block, as a paragraph of their own. The lines above then need no new alignment.
pub fn insert_within(project: &Project, block: &Span, lines: &str) -> Option<TextEdit> {
    let text = &project.files[block.file].text;
    let last_line = line_start(text, block.range.end.checked_sub(1)?);
    (last_line > block.range.start).then(|| at(block, last_line..last_line, format!("\n{lines}")))
}

/// Takes one of the blank lines around it too.
pub fn remove_block(project: &Project, block: &Span) -> TextEdit {
    let text = &project.files[block.file].text;
    let Some(mut lines) = own_lines(text, &block.range) else { return replace(block, "") };
    let line_before = line_start(text, lines.start.saturating_sub(1))..lines.start;
    let line_after = lines.end..line_end(text, lines.end);
    let is_blank = |line: &Range<usize>| !line.is_empty() && text[line.clone()].trim().is_empty();
    let is_last = line_after.is_empty() || text[line_after.clone()].trim() == "}";
    if is_blank(&line_before) && (is_blank(&line_after) || is_last) {
        lines.start = line_before.start;
    }
    at(block, lines, "")
}

/// Of a list or a map, with its comma.
pub fn remove_item(project: &Project, item: &Span) -> TextEdit {
    let text = &project.files[item.file].text;
    if let Some(lines) = own_lines(text, &item.range) {
        return at(item, lines, "");
    }
    let Range { start, end } = item.range;
    if let Some(rest) = text[end..].trim_start_matches(' ').strip_prefix(',') {
        return at(item, start..text.len() - rest.trim_start_matches(' ').len(), "");
    }
    let before = text[..start].trim_end_matches(' ');
    at(item, before.strip_suffix(',').map_or(start, str::len)..end, "")
}

/// `None` unless the list is a literal that sgtui may change.
pub fn append_item(project: &Project, list: &Value, item: &str) -> Option<Vec<TextEdit>> {
    let span = editable(list.literal.as_ref()?)?;
    let text = &project.files[span.file].text;
    if !project.text(span).starts_with('[') {
        return None;
    }
    let is_within = |place: &&Place| place.span.file == span.file && span.range.contains(&place.span.range.start);
    let elements = list.elements()?;
    let own_items = elements.iter().flat_map(|element| &element.items).filter(is_within);
    let Some(last) = own_items.map(|place| &place.span).max_by_key(|item| item.range.end) else {
        let inside = span.range.start + 1;
        return Some(vec![at(span, inside..inside, item)]);
    };

    let end = last.range.end;
    let Some(lines) = own_lines(text, &last.range) else { return Some(vec![at(span, end..end, format!(", {item}"))]) };
    let indent = indent_of(project, last);
    let item = item.replace('\n', &format!("\n{indent}"));
    let mut edits = vec![at(span, lines.end..lines.end, format!("{indent}{item},\n"))];
    if !text[end..].trim_start().starts_with(',') {
        edits.push(at(span, end..end, ","));
    }
    Some(edits)
}
