//! WhatsApp's descriptor, and `[whatsapp]`.

use std::fmt;
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{ChannelDescriptor, DevicePairing, MemberId, Members, Pairing};
use crate::config::settings::values;

pub const SESSION_FOLDER: &str = "whatsapp-session";

pub const PAIRING: DevicePairing = DevicePairing {
    warning: "This is an unofficial client, and WhatsApp may restrict accounts that use one.",
    where_to_scan: "On the phone, open WhatsApp > Settings > Linked devices > Link a device.",
    parse_phone: |given| match given.parse()? {
        WhatsAppId::Phone(digits) => Ok(digits),
        other => anyhow::bail!("`{other}` is not a phone number"),
    },
};

pub const CHANNEL: ChannelDescriptor = ChannelDescriptor {
    name: "whatsapp",
    title: "WhatsApp",
    program: "whatsapp-client",
    is_built_later: true,
    private_folders: &[SESSION_FOLDER],
    is_on: |settings| settings.whatsapp.enabled,
    secrets: |_| Vec::new(),
    members: |settings| {
        let WhatsApp { owner, guests, groups, .. } = &settings.whatsapp;
        let [owner, guests, groups] =
            [owner, guests, groups].map(|ids| ids.iter().map(|id| id.to_string().into()).collect());
        Members { owner, guests, groups }
    },
    id_form: "a phone number that begins with +",
    claims_id: |id| id.contains(['+', '@']) && !id.starts_with('@'),
    parse_id: |given| {
        let id: WhatsAppId = given.parse()?;
        Ok(MemberId { is_group: matches!(id, WhatsAppId::Group(_)), id: id.to_string().into() })
    },
    setup_flag: "whatsapp",
    pairing: Pairing::Device(PAIRING),
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct WhatsApp {
    pub enabled: bool,
    #[serde(deserialize_with = "people")]
    pub owner: Vec<WhatsAppId>,
    #[serde(deserialize_with = "people")]
    pub guests: Vec<WhatsAppId>,
    #[serde(deserialize_with = "groups")]
    pub groups: Vec<WhatsAppId>,
}

/// The digits of a LID look like a phone number, and must never be taken for one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WhatsAppId {
    Phone(String),
    Lid(String),
    Group(String),
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a phone number with its country code, such as \"+49 170 1234567\", nor a WhatsApp id")]
pub struct NotAnId(String);

impl FromStr for WhatsAppId {
    type Err = NotAnId;

    fn from_str(given: &str) -> Result<Self, NotAnId> {
        // Address books wrap a copied number in invisible marks of direction.
        let text = given.to_lowercase().replace(
            |c: char| {
                c.is_whitespace() || ('\u{200e}'..='\u{202e}').contains(&c) && !('\u{2010}'..='\u{2015}').contains(&c)
            },
            "",
        );
        let (user, server) = text.split_once('@').unwrap_or((&text, ""));
        let user = user.split(':').next().unwrap_or_default();
        let is_number = |digits: &str| !digits.is_empty() && digits.chars().all(|c| c.is_ascii_digit());
        let digits = user.replace("(0)", "").replace(|c| "+-./()\u{2010}\u{2011}\u{2013}".contains(c), "");
        let phone = digits.strip_prefix("00").unwrap_or(&digits);
        match server {
            "lid" if is_number(user) => Ok(Self::Lid(user.into())),
            "g.us" if user.split('-').all(is_number) => Ok(Self::Group(user.into())),
            "" | "s.whatsapp.net" | "c.us"
                if is_number(phone) && !phone.starts_with('0') && (7..=15).contains(&phone.len()) =>
            {
                Ok(Self::Phone(phone.into()))
            }
            _ => Err(NotAnId(given.to_owned())),
        }
    }
}

impl fmt::Display for WhatsAppId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Phone(digits) => write!(out, "{digits}"),
            Self::Lid(digits) => write!(out, "{digits}@lid"),
            Self::Group(id) => write!(out, "{id}@g.us"),
        }
    }
}

fn people<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<WhatsAppId>, D::Error> {
    let person = |text: &String| match text.parse().map_err(Error::custom)? {
        WhatsAppId::Group(_) => Err(Error::custom(format!("`{text}` is a group, and belongs in `groups`"))),
        person => Ok(person),
    };
    values::items(input)?.iter().map(person).collect()
}

fn groups<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<WhatsAppId>, D::Error> {
    let group = |text: &String| match format!("{}@g.us", text.to_lowercase().trim_end_matches("@g.us")).parse() {
        Ok(group) => Ok(group),
        Err(_) => Err(Error::custom(format!(
            "`{text}` is not a group's id; write in the group, and `tinyclaw user list` shows its id"
        ))),
    };
    values::items(input)?.iter().map(group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phone_number_may_be_written_any_usual_way() {
        for usual in [
            "+49 170 1234567",
            "491701234567",
            "0049 (0)170/123-45-67",
            "\u{202a}+49\u{a0}170\u{2011}1234567\u{202c}",
            "491701234567@s.whatsapp.net",
            "491701234567:12@c.us",
        ] {
            assert_eq!(usual.parse::<WhatsAppId>().unwrap(), WhatsAppId::Phone("491701234567".into()), "{usual}");
        }
        assert_eq!("491701234567:3@LID".parse::<WhatsAppId>().unwrap(), WhatsAppId::Lid("491701234567".into()));
        for doubtful in ["0170 1234567", "ada", "", "12", "status@broadcast"] {
            assert!(doubtful.parse::<WhatsAppId>().is_err(), "{doubtful}");
        }
    }
}
