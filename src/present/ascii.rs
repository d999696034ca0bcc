//! What stands in for other characters where the locale has only ASCII.

/// With no locale set at all, as in many containers, the terminal is almost always a UTF-8 one.
pub fn is_needed() -> bool {
    let set = |name| std::env::var(name).ok().filter(|locale| !locale.is_empty());
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set);
    locale.is_some_and(|locale| !locale.to_ascii_lowercase().replace('-', "").contains("utf8"))
}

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
