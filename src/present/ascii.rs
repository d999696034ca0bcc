//! What stands in for other characters where the locale has only ASCII.

/// Whether the locale lacks UTF-8. With no locale set at all, as in many containers, the terminal almost always has it.
pub fn is_needed() -> bool {
    let value_of = |name| std::env::var(name).ok().filter(|locale| !locale.is_empty());
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(value_of);
    locale.is_some_and(|locale| !locale.to_ascii_lowercase().replace('-', "").contains("utf8"))
}

/// The ASCII character that looks most like this one.
pub fn of(character: char) -> char {
    match character {
        _ if character.is_ascii() => character,
        '─' => '-',
        '│' => '|',
        '╭' | '╮' | '╰' | '╯' | '├' | '┤' | '└' => '+',
        '…' => '~',
        '●' | '•' => '*',
        '◉' => '@',
        '×' => 'x',
        '▸' => '>',
        '↑' => '^',
        '↓' | '▾' => 'v',
        _ => '?',
    }
}
