//! A skill's text as Claude Code reads it: placeholders for arguments, and shell snippets whose output takes their place.

use super::{Origin, Skill};

impl Skill {
    /// Its instructions, for an agent that does not expand it by itself.
    pub fn instructions(&self, arguments: &str) -> String {
        let (name, folder, body) = (&self.name, self.folder.display(), self.fill(&self.body, arguments));
        let mut text = format!("Follow the skill \"{name}\", whose files are in {folder}:\n\n{body}");
        if !arguments.is_empty() && body == self.fill(&self.body, "") {
            text += &format!("\n\nARGUMENTS: {arguments}");
        }
        if !self.snippets().is_empty() {
            text += "\n\nFirst run each of its commands that is marked with `!`, and read the output in its place.";
        }
        text
    }

    pub fn takes_arguments(&self) -> bool {
        self.argument_hint.is_some() || self.fill(&self.body, "a b c d") != self.fill(&self.body, "")
    }

    /// The commands in ``!`…` `` and in blocks that open with `` ```! ``, with their placeholders still in them.
    pub fn snippets(&self) -> Vec<&str> {
        let body = self.body.as_str();
        let enclosed = |start: usize, closing: &str| Some(body[start..].split_once(closing)?.0.trim());
        let blocks = body.match_indices("```!").filter_map(|(at, opening)| enclosed(at + opening.len(), "```"));
        let begins_word = |at: usize| body[..at].chars().next_back().is_none_or(is_space);
        let inline = body.match_indices("!`").filter(|(at, _)| begins_word(*at));
        let inline = inline.filter_map(|(at, opening)| enclosed(at + opening.len(), "`"));
        blocks.chain(inline).filter(|command| !command.is_empty()).collect()
    }

    /// Fills the placeholders in a part of its text. One pass, so that an argument is never taken for a placeholder.
    pub fn fill(&self, text: &str, arguments: &str) -> String {
        let words = shlex::split(arguments).unwrap_or_else(|| arguments.split_whitespace().map(Into::into).collect());
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            let argument = self.argument(after, arguments, &words);
            let looks_like_one = argument.is_some() || after.starts_with(|c: char| c.is_ascii_digit());
            let escaped = before.strip_suffix('\\').filter(|it| looks_like_one && !it.ends_with('\\'));
            let value = argument.filter(|_| escaped.is_none()).or_else(|| self.variable(after));
            let (value, remainder) = value.unwrap_or(("$".into(), after));
            filled.extend([escaped.unwrap_or(before), &value]);
            rest = remainder;
        }
        filled + rest
    }

    /// What `text`, which follows a `$`, stands for, and the rest of it. A number with no such word stays as it is.
    fn argument<'a>(&self, text: &'a str, all: &str, words: &[String]) -> Option<(String, &'a str)> {
        let word = |index: &str| words.get(index.parse::<usize>().ok()?).cloned();
        if let Some(rest) = text.strip_prefix("ARGUMENTS") {
            return match rest.strip_prefix('[').and_then(|it| it.split_once(']')) {
                Some((index, rest)) => Some((word(index)?, rest)),
                None => Some((all.to_owned(), rest)),
            };
        }
        let (name, rest) =
            text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()));
        if let Some(index) = self.argument_names.iter().position(|it| it == name) {
            return Some((words.get(index).cloned().unwrap_or_default(), rest));
        }
        let is_price = rest.strip_prefix(['.', ',']).is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
        Some((word(name).filter(|_| !is_price)?, rest))
    }

    fn variable<'a>(&self, text: &'a str) -> Option<(String, &'a str)> {
        let (name, rest) = text.strip_prefix('{')?.split_once('}')?;
        let path = match (name, &self.origin) {
            ("CLAUDE_SKILL_DIR", _) => &self.folder,
            ("CLAUDE_PLUGIN_ROOT", Origin::Plugin(plugin)) => &plugin.root,
            ("CLAUDE_PLUGIN_DATA", Origin::Plugin(plugin)) => &plugin.data,
            _ => return None,
        };
        Some((path.display().to_string(), rest))
    }
}

/// As in JavaScript, where a BOM is one too.
fn is_space(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::super::parse;

    /// Each expectation is what Claude Code 2.1.358 made of the same text.
    #[test]
    fn arguments_fill_the_placeholders() {
        let skill = parse("name", Path::new("/s"), "---\narguments: [a, b]\n---\nBody").unwrap();
        for (text, arguments, expected) in [
            ("$1.50, $2K, \\$1. $1,000 $1. $15", "to the island", "$1.50, $2K, $1. $1,000 the. $15"),
            ("$0 $ARGUMENTS[1] $ARGUMENTS[7] ($ARGUMENTS)", "x 'b c'", "x b c $ARGUMENTS[7] (x 'b c')"),
            ("\\$ARGUMENTS \\\\$1 \\$x ${CLAUDE_SKILL_DIR}/x", "a b", "$ARGUMENTS \\\\b \\$x /s/x"),
            ("[$a] [$b] \\$a $ab $0x $0_ $0%", "x", "[x] [] $a $ab $0x $0_ x%"),
            ("[$a] [$b]", "it's a|b", "[it's] [a|b]"),
            ("[$0] [$ARGUMENTS]", "", "[$0] []"),
        ] {
            assert_eq!(skill.fill(text, arguments), expected);
        }
    }

    #[test]
    fn arguments_without_a_placeholder_follow_the_text() {
        let skill = |source| parse("name", Path::new("/s"), source).unwrap();
        assert!(skill("For $1.50").instructions("a b").ends_with("For $1.50\n\nARGUMENTS: a b"));
        assert!(skill("For $0").instructions("$1 b").ends_with("For $1"));
        assert!(skill("For $0").takes_arguments() && !skill("For $1.50").takes_arguments());
    }

    #[test]
    fn snippets_begin_a_word_or_a_block() {
        let skill = parse("name", Path::new(""), "!`one $0` Hey!`no`\n```!\ntwo\nlines\n```\n!`open").unwrap();
        assert_eq!(skill.snippets(), ["two\nlines", "one $0"]);
    }
}
