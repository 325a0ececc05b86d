//! How single values are read. Each refusal says what would be right.

use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use strum::VariantNames;
use url::Url;

const LONGEST: Duration = Duration::from_secs(10 * 366 * 86_400);

pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(input)?.trim().to_lowercase();
    let span = if text == "0" { Ok(Span::new()) } else { text.parse::<Span>() };
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = signed.and_then(Duration::try_from).ok().filter(|duration| *duration <= LONGEST);
    duration
        .ok_or_else(|| Error::custom(format!(r#"`{text}` is not a duration such as "30s", "10m", "2h" or "90 days""#)))
}

pub fn positive_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let positive = Some(duration(input)?).filter(|duration| !duration.is_zero());
    positive.ok_or_else(|| Error::custom(r#"it must be longer than zero, such as "10m""#))
}

/// `3m` is more likely a slip for months than a wish to lose files after three minutes.
pub fn long_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let long = Some(duration(input)?).filter(|duration| duration.is_zero() || duration.as_secs() >= 3600);
    long.ok_or_else(|| {
        Error::custom(r#"it must be an hour or more; `m` means minutes, so write something like "90 days""#)
    })
}

/// The library would round `2.000` to 2, and take `true` for 1.
pub fn whole<'de, D: Deserializer<'de>, T: FromStr>(input: D) -> Result<T, D::Error> {
    let value = config::Value::deserialize(input)?;
    let number = value.to_string().trim().parse().ok().filter(|_| !matches!(value.kind, config::ValueKind::Float(_)));
    number.ok_or_else(|| {
        Error::custom("it must be a whole number in the allowed range, with no decimal point or separator")
    })
}

pub fn some_whole<'de, D: Deserializer<'de>, T: FromStr>(input: D) -> Result<Option<T>, D::Error> {
    whole(input).map(Some)
}

/// One of an enum's names, in any letter case.
pub fn choice<'de, D: Deserializer<'de>, T: FromStr + VariantNames>(input: D) -> Result<T, D::Error> {
    let word = String::deserialize(input)?;
    let refuse = |_| Error::custom(format!("`{word}` is not one of: {}", T::VARIANTS.join(", ")));
    word.trim().to_lowercase().parse().map_err(refuse)
}

pub fn some_choice<'de, D: Deserializer<'de>, T: FromStr + VariantNames>(input: D) -> Result<Option<T>, D::Error> {
    choice(input).map(Some)
}

/// A name without the spaces around it. An empty one is none.
pub fn word<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Some(String::deserialize(input)?.trim().to_owned()).filter(|word| !word.is_empty()))
}

pub fn zone<'de, D: Deserializer<'de>>(input: D) -> Result<TimeZone, D::Error> {
    let name = String::deserialize(input)?;
    TimeZone::get(name.trim())
        .map_err(|_| Error::custom(format!(r#"`{name}` is not a time zone such as "Europe/Berlin""#)))
}

pub fn cap<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    let text = String::deserialize(input)?;
    let dollars = text.trim().trim_start_matches('$').parse().ok().filter(|dollars| *dollars >= 0.0);
    dollars.map(Some).ok_or_else(|| Error::custom(format!("`{text}` is not an amount of dollars such as 2.50")))
}

/// The value is not quoted back, as it may hold a password.
pub fn url<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Url>, D::Error> {
    let text = String::deserialize(input)?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    let known = |url: &Url| ["http", "https", "socks5", "socks5h"].contains(&url.scheme()) && url.has_host();
    let url = Url::parse(text.trim().trim_end_matches('/')).ok().filter(known);
    url.map(Some).ok_or_else(|| Error::custom("it is not a URL that begins with http://, https:// or socks5://"))
}

/// A list, or its only item.
pub fn list<'de, D: Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<Vec<T>, D::Error> {
    let value = config::Value::deserialize(input)?;
    let items = value.clone().into_array().unwrap_or_else(|_| vec![value]);
    items.into_iter().map(|item| item.try_deserialize().map_err(Error::custom)).collect()
}

/// A list whose items may also be joined by commas, as they are in a variable.
pub fn items<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let items: Vec<String> = list(input)?;
    Ok(items
        .iter()
        .flat_map(|item| item.split(','))
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .map(str::to_owned)
        .collect())
}

pub fn ids<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<i64>, D::Error> {
    let refuse = |id| Error::custom(format!("`{id}` is not a numeric id; `tinyclaw pair` finds yours"));
    items(input)?.iter().map(|id| id.parse().map_err(|_| refuse(id))).collect()
}

/// Permission rules, such as `Bash(git log, *)`. One that Claude Code would pass over in silence is refused.
pub fn rules<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let mut rules = Vec::new();
    for item in list::<_, String>(input)? {
        let mut depth = 0;
        let between_rules = |c: char| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        };
        for rule in item.split(between_rules).map(str::trim).filter(|rule| !rule.is_empty()) {
            let tool = rule.strip_suffix(')').and_then(|rule| rule.split_once('(')).map_or(rule, |(tool, _)| tool);
            let is_named = tool.starts_with(|c: char| c.is_ascii_uppercase() || c == '*') || tool.starts_with("mcp__");
            if !is_named || !tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c)) {
                return Err(Error::custom(format!(
                    r#"`{rule}` is not a rule such as "WebFetch" or "Bash(git status)""#
                )));
            }
            rules.push(rule.to_owned());
        }
    }
    Ok(rules)
}

/// A list of words, or one line to be split as a shell would. No shell ever runs it.
pub fn command<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let value = config::Value::deserialize(input)?;
    match &value.kind {
        config::ValueKind::String(line) => shlex::split(line).ok_or_else(|| Error::custom("a quote is not closed")),
        _ => value.try_deserialize().map_err(Error::custom),
    }
}
