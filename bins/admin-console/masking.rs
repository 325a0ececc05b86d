//! Where the secrets lie in the text of `config.toml`.

use std::ops::Range;

use regex_lite::Regex;
use shared::config::settings::TEMPLATE;
use shared::config::settings::keys::is_secret;
use toml_edit::{Document, Item, Value};

/// For what a parser does not see: the inside of a command or an address, a comment, and a file that does not parse.
const IN_TEXT: &str = r#"(?ix)
    (?:token|key|secret|password) (?: ["']? [\x20\t]* = [\x20\t]* | ["'] , [\s\#]* )
        (?: """ ([\s\S]*?) """ | " ((?:\\.|[^"\\\n])*) | ' ([^'\n]*) | \\" ([^"\\\n]*) | ([^\s"',}]+) )
    | (?: [:="'] [\x20]* bearer | authorization: [\x20]* (?:basic|token) | -(?:token|key|secret|password):? ) [\x20]+ (?:\\?["'])? ([^\s"'\\=][^\s"'\\]*)
    | :// [^/\s:@"']* : ([^\s"']+) @
    | \s (?:-u|--user) [\x20]+ ["']? [^\s:"']+ : ([^\s"']+)
    | \b (\d{5,}:[\w-]{30,} | (?:sk-|xox[a-z]-|xapp-|gh[pousr]_|github_pat_) [\w-]{16,})"#;

/// In order, and apart from each other.
pub fn secrets(content: &str) -> Vec<Range<usize>> {
    let Ok(pattern) = Regex::new(IN_TEXT) else { return vec![Range { start: 0, end: content.len() }] };
    let matches = pattern.captures_iter(content).filter_map(|groups| groups.iter().skip(1).flatten().next());
    let mut found: Vec<_> = matches.map(|it| it.range()).collect();
    if let Ok(document) = Document::parse(content) {
        let values = in_item("", document.as_item());
        found.extend(values.into_iter().map(|span| inside_quotes(content, span)));
    }
    found.retain(|place| !place.is_empty() && !TEMPLATE.contains(&format!("\"{}\"", &content[place.clone()])));
    found.sort_by_key(|place| place.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    found
}

fn in_item(name: &str, item: &Item) -> Vec<Range<usize>> {
    match (item.as_table_like(), item.as_value()) {
        (Some(table), _) => table.iter().flat_map(|(name, item)| in_item(name, item)).collect(),
        (_, Some(Value::Array(words))) => {
            let is_flag_of_secret = |word: &Value| word.as_str().is_some_and(|it| it.starts_with('-') && is_secret(it));
            let pairs = words.iter().zip(words.iter().skip(1));
            pairs.filter(|(flag, _)| is_flag_of_secret(flag)).filter_map(|(_, value)| value.span()).collect()
        }
        (_, value) => value.filter(|_| is_secret(name)).and_then(Value::span).into_iter().collect(),
    }
}

fn inside_quotes(content: &str, span: Range<usize>) -> Range<usize> {
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| content[span.clone()].starts_with(quote));
    let length = quote.map_or(0, str::len);
    span.start + length..span.end - length
}
