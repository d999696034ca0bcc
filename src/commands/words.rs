//! Puts a query back together after a shell has split it into words.

/// A phrase that was in quotes stays one phrase.
pub fn query_text(words: &[String]) -> String {
    if let [whole] = words {
        return whole.clone();
    }
    let terms: Vec<String> = words.iter().map(|word| as_term(word)).collect();
    terms.join(" ")
}

fn as_term(word: &str) -> String {
    if !word.contains(' ') || word.contains('"') {
        return word.to_owned();
    }
    // A shell makes the user quote parentheses, so this is a part of the query and not a phrase.
    if word.trim_start_matches('!').starts_with('(') || word.contains(" OR ") {
        return format!("({word})");
    }
    match word.split_once(':') {
        Some((field, value)) if !field.contains(' ') => format!("{field}:\"{value}\""),
        _ => format!("\"{word}\""),
    }
}
