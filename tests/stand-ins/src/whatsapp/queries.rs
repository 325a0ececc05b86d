//! Answers to the client's `iq` requests.

use whatsapp_rust::anyhow::Result;
use whatsapp_rust::wacore_binary::Node;

use super::link::Phase;
use super::stanza::{SERVER, attr, bare, children, children_at, is_lid, leaf, node, now, parent, user};
use super::{State, WhatsApp};

impl State {
    pub(super) fn answer(&mut self, client: u64, iq: &Node) -> Result<()> {
        if matches!(attr(iq, "type").as_str(), "result" | "error") {
            let signed = iq.get_optional_child("pair-device-sign").is_some();
            if signed && self.clients[&client].phase == Phase::Scanned {
                self.complete_link(client);
            }
            return Ok(());
        }

        let body = match children(iq).first() {
            Some(query) => self.look_up(iq, query)?,
            None => None,
        };
        let kind = if body.as_ref().is_some_and(|body| body.tag == "error") { "error" } else { "result" };
        let reply = node("iq").attr("from", SERVER).attr("type", kind).attr("id", attr(iq, "id")).attr("t", now());
        self.clients[&client].send(reply.children(body).build());

        // Messages may have been waiting for the keys that this request brought.
        self.send_new();
        if iq.get_optional_child("remove-companion-device").is_some() {
            self.unlink();
        }
        Ok(())
    }

    /// The content of the answer. Most requests are satisfied with none.
    fn look_up(&mut self, iq: &Node, query: &Node) -> Result<Option<Node>> {
        Ok(Some(match (attr(iq, "xmlns").as_str(), &*query.tag) {
            ("encrypt", "registration") => return self.signal.store_client_keys(iq).map(|()| None),
            ("encrypt", "count") => node("count").attr("value", self.signal.one_time_keys()).build(),
            ("encrypt", "key") => {
                let bundle = |user| node("user").attr("jid", attr(user, "jid")).children(self.signal.bundle()).build();
                let has_keys = |user: &&Node| self.keyless != Some(self.person(&attr(user, "jid")));
                parent("list", children(query).iter().filter(has_keys).map(bundle))
            }
            ("usync", _) => {
                let users = children_at(query, &["list"]).iter().map(|user| self.devices(&attr(user, "jid")));
                parent("usync", [parent("list", users)])
            }
            // The switch that has clients attach privacy tokens.
            ("abt", _) => {
                let tokens = node("prop").attr("config_code", 10518).attr("config_value", "1").build();
                node("props").attr("protocol", 1).children([tokens]).build()
            }
            ("w:sync:app:state", _) if self.fails_sync => {
                node("error").attr("code", 500).attr("text", "internal-server-error").build()
            }
            ("w:sync:app:state", _) => {
                let empty = |asked| node("collection").attr("name", attr(asked, "name")).attr("version", 0).build();
                parent("sync", children(query).iter().map(empty))
            }
            ("w:m", _) => {
                let host = node("host").attr("hostname", &self.files.host).build();
                node("media_conn").attr("auth", "stand-in").attr("ttl", 3600).children([host]).build()
            }
            ("w:g2", "query") => self.group(&attr(iq, "to")),
            ("md", "link_code_companion_reg") if attr(query, "stage") == "companion_hello" => {
                self.pair_code_requests.push(user(&attr(query, "jid")).to_owned());
                parent("link_code_companion_reg", [leaf("link_code_pairing_ref", *b"3@stand-in")])
            }
            _ => return Ok(None),
        }))
    }

    /// Everyone has a phone and no other device.
    fn devices(&self, jid: &str) -> Node {
        let devices = parent("devices", [parent("device-list", [node("device").attr("id", 0).build()])]);
        let lid = self.phones.iter().find(|(_, phone)| **phone == bare(jid));
        let lid = lid.map(|(lid, _)| node("lid").attr("val", lid).build());
        node("user").attr("jid", jid).children([devices].into_iter().chain(lid)).build()
    }

    fn group(&self, jid: &str) -> Node {
        let Some(members) = self.groups.get(jid) else {
            return node("error").attr("code", 404).attr("text", "item-not-found").build();
        };
        let by_lid = members.iter().any(|member| is_lid(member));
        let (mode, account) = if by_lid { ("lid", WhatsApp::ACCOUNT_LID) } else { ("pn", WhatsApp::ACCOUNT) };
        let others = members.iter().map(String::as_str).filter(|member| self.person(member) != WhatsApp::ACCOUNT);
        let participants = others.chain([account]).map(|member| {
            let phone = self.phones.get(member).map(|phone| ("phone_number", phone));
            node("participant").attr("jid", member).attrs(phone).build()
        });
        let group = node("group").attr("id", user(jid)).attr("subject", "Group").attr("addressing_mode", mode);
        group.children(participants).build()
    }
}
