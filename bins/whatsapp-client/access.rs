//! Who may write. People link their personal number, so whatever is not plainly for the assistant is left alone.

use shared::config::channels::whatsapp::{self, WhatsAppId};
use shared::protocol::message::{Abilities, Address, Role};
use whatsapp_rust::prelude::{Jid, Server};

pub const CHANNEL: &str = "whatsapp";

/// One person, by as many of their two ids as are known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Person {
    pub phone: Option<WhatsAppId>,
    pub lid: Option<WhatsAppId>,
}

impl Person {
    pub fn known_as(jids: impl IntoIterator<Item = Jid>) -> Self {
        let ids: Vec<_> = jids.into_iter().filter_map(|jid| id_of(&jid)).collect();
        let first = |is_it: fn(&WhatsAppId) -> bool| ids.iter().find(|id| is_it(id)).cloned();
        Self {
            phone: first(|id| matches!(id, WhatsAppId::Phone(_))),
            lid: first(|id| matches!(id, WhatsAppId::Lid(_))),
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &WhatsAppId> {
        self.phone.iter().chain(&self.lid)
    }

    pub fn is(&self, id: &WhatsAppId) -> bool {
        self.ids().any(|own| own == id)
    }
}

/// `None` for status updates, broadcasts, newsletters and bots.
pub fn id_of(jid: &Jid) -> Option<WhatsAppId> {
    let user = jid.user_base().to_owned();
    match jid.server {
        Server::Pn | Server::Legacy => Some(WhatsAppId::Phone(user)),
        Server::Lid => Some(WhatsAppId::Lid(user)),
        Server::Group => Some(WhatsAppId::Group(user)),
        _ => None,
    }
}

pub fn jid_of(id: &WhatsAppId) -> Jid {
    match id {
        WhatsAppId::Phone(user) => Jid::pn(user.as_str()),
        WhatsAppId::Lid(user) => Jid::lid(user.as_str()),
        WhatsAppId::Group(user) => Jid::group(user.as_str()),
    }
}

/// The runtime turns numbers into answers, by stricter rules than the processor's.
pub fn address(chat: &WhatsAppId) -> Address {
    Address {
        abilities: Abilities { answers: true, ..Abilities::default() },
        ..Address::new(CHANNEL, chat.to_string())
    }
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    /// Each goes by the id that the settings use, so that one person is always one chat.
    Admitted {
        chat: WhatsAppId,
        sender: WhatsAppId,
        role: Role,
    },
    Stranger(WhatsAppId),
    /// The account's own talk with other people.
    Private,
}

/// `sender` is `None` for the account itself.
pub fn admit(settings: &whatsapp::WhatsApp, account: &Person, chat: &WhatsAppId, sender: Option<&Person>) -> Admission {
    let listed = match sender {
        None => account.phone.clone().map(|own| (own, Role::Owner)),
        Some(sender) => [(&settings.owner, Role::Owner), (&settings.guests, Role::Guest)]
            .into_iter()
            .find_map(|(ids, role)| Some((ids.iter().find(|id| sender.is(id))?.clone(), role))),
    };
    let stranger =
        || sender.and_then(|sender| sender.ids().next().cloned()).map_or(Admission::Private, Admission::Stranger);
    match (chat, listed) {
        (WhatsAppId::Group(_), _) if !settings.groups.contains(chat) => Admission::Stranger(chat.clone()),
        (_, None) => stranger(),
        (WhatsAppId::Group(_), Some((sender, role))) => Admission::Admitted { chat: chat.clone(), sender, role },
        _ if sender.is_none() && !account.is(chat) => Admission::Private,
        (_, Some((sender, role))) => Admission::Admitted { chat: sender.clone(), sender, role },
    }
}

pub fn may_be_written_to(settings: &whatsapp::WhatsApp, account: &Person, chat: &WhatsAppId) -> bool {
    account.is(chat) || [&settings.owner, &settings.guests, &settings.groups].iter().any(|ids| ids.contains(chat))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_chat_with_oneself_and_listed_people_get_in() {
        let id = |text: &str| text.parse::<WhatsAppId>().unwrap();
        let person = |ids: &[&str]| Person::known_as(ids.iter().map(|text| jid_of(&id(text))));
        let (account, guest) = (person(&["1000001", "91@lid"]), "2000002");
        let settings = whatsapp::WhatsApp { guests: vec![id(guest)], groups: vec![id("5@g.us")], ..Default::default() };
        let admitted = |chat, sender, role| Admission::Admitted { chat: id(chat), sender: id(sender), role };
        for (chat, sender, expected) in [
            ("91@lid", None, admitted("1000001", "1000001", Role::Owner)),
            (guest, None, Admission::Private),
            ("92@lid", Some(person(&["92@lid", guest])), admitted(guest, guest, Role::Guest)),
            ("2000002@lid", Some(person(&["2000002@lid"])), Admission::Stranger(id("2000002@lid"))),
            ("5@g.us", None, admitted("5@g.us", "1000001", Role::Owner)),
            ("5@g.us", Some(person(&["3000003"])), Admission::Stranger(id("3000003"))),
            ("6@g.us", Some(person(&[guest])), Admission::Stranger(id("6@g.us"))),
        ] {
            assert_eq!(admit(&settings, &account, &id(chat), sender.as_ref()), expected, "{chat}");
        }
    }
}
