//! The address on which a browser ends after signing in to an MCP server. It holds a code, and so is a secret.

use url::Url;

use crate::base::secrets;

/// Claude Code's `state` has 43 characters.
const SHORTEST_STATE: usize = 32;
/// A shorter code could be an ordinary word, and is blanked only together with the rest of the address.
const SHORTEST_CODE: usize = 16;

#[derive(Clone, PartialEq)]
pub struct Callback(Box<Url>);

impl Callback {
    /// Among other words it needs a long `state`, as a message may well be about the user's own app.
    pub fn find(message: &str) -> Option<Self> {
        let own_lines = message.lines().filter(|line| !line.starts_with('>'));
        let words: Vec<_> = own_lines.flat_map(str::split_whitespace).collect();
        let is_meant = words.len() == 1 || words.first().is_some_and(|word| word.eq_ignore_ascii_case("/mcp"));
        let mut found = words.into_iter().filter_map(Self::parse);
        found.find(|it| is_meant || it.state().is_some_and(|state| state.len() >= SHORTEST_STATE))
    }

    fn parse(word: &str) -> Option<Self> {
        let word = word.trim_matches(['<', '>', '"', '\'', '(', ')']);
        // Some browsers leave the scheme out of what they copy.
        let url = Url::parse(&format!("http://{}", word.strip_prefix("http://").unwrap_or(word))).ok()?;
        let is_ours = matches!(url.host_str(), Some("localhost" | "127.0.0.1")) && url.path() == "/callback";
        Some(Self(Box::new(url))).filter(|it| is_ours && it.parameter("code").or(it.parameter("error")).is_some())
    }

    /// From now on this process blanks the code in all that it stores, logs or sends.
    pub fn keep_secret(&self) {
        let query = self.0.query().unwrap_or_default();
        let as_typed = query.split('&').find_map(|pair| pair.strip_prefix("code=")).map(str::to_owned);
        let codes = as_typed.into_iter().chain(self.parameter("code")).filter(|code| code.len() >= SHORTEST_CODE);
        codes.chain([query.to_owned()]).for_each(|secret| secrets::remember(&secret));
    }

    /// Names the sign-in that it belongs to.
    pub fn state(&self) -> Option<String> {
        self.parameter("state")
    }

    pub fn expose(&self) -> &str {
        self.0.as_str()
    }

    fn parameter(&self, name: &str) -> Option<String> {
        self.0.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }
}

impl std::fmt::Debug for Callback {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(secrets::BLANKED)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_told_from_talk_about_one() {
        let (short, long) =
            ("localhost:9/callback?code=c&state=s", format!("localhost:9/callback?code=c&state={:043}", 0));
        for (message, expected) in [
            (short.to_owned(), true),
            (format!("/mcp login inn http://{short}"), true),
            (format!("Here it is: <http://{long}>"), true),
            (format!("Why does http://{short} fail?"), false),
            (format!("`http://{long}`"), false),
            (format!("[Forwarded]\n> http://{long}"), false),
            ("http://localhost:9/callback".into(), false),
            ("http://example.org/callback?code=c".into(), false),
        ] {
            assert_eq!(Callback::find(&message).is_some(), expected, "{message}");
        }
    }
}
