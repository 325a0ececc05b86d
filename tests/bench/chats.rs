//! The owner's private chat on each of the four chat services.

use stand_ins::{Discord, Inbound, Slack, WhatsApp};

use crate::rig::*;

const ON_DISCORD: u64 = 700_000_000_000_000_042;
const ON_SLACK: &str = "U0000042";

#[derive(Clone, Copy, Debug)]
pub enum Service {
    Telegram,
    WhatsApp,
    Discord,
    Slack,
}

impl Service {
    pub const ALL: [Self; 4] = [Self::Telegram, Self::WhatsApp, Self::Discord, Self::Slack];

    pub fn client(self) -> String {
        format!("{self:?}-client").to_lowercase()
    }
}

pub struct Chats {
    pub rig: Rig,
    discord: Discord,
}

impl Chats {
    /// Starts with Telegram alone.
    pub fn start(settings: &str) -> Self {
        Self { rig: Rig::claude(settings).with_telegram().started(), discord: Discord::start() }
    }

    pub fn connect_the_others(&self) {
        let Self { rig, discord } = self;
        rig.link_whatsapp();
        let (token, url) = (Discord::TOKEN, discord.url());
        rig.set(&format!("discord.token = '{token}'\ndiscord.api_url = '{url}'\ndiscord.owner = ['{ON_DISCORD}']"));
        let (bot, app, url) = (Slack::BOT_TOKEN, Slack::APP_TOKEN, rig.slack.url());
        rig.set(&format!(
            "slack.bot_token = '{bot}'\nslack.app_token = '{app}'\nslack.api_url = '{url}'\nslack.owner = ['{ON_SLACK}']"
        ));
        wait_until("every client", || Service::ALL.iter().all(|it| rig.service(&it.client())["state"] == "running"));
    }

    pub fn say(&self, service: Service, text: &str) {
        match service {
            Service::Telegram => _ = self.rig.telegram.say(OWNER, text),
            Service::WhatsApp => _ = self.rig.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, text)),
            Service::Discord => _ = self.discord.say(ON_DISCORD, text),
            Service::Slack => _ = self.rig.slack.say(ON_SLACK, ON_SLACK, text),
        }
    }

    /// When each of the bot's messages reached the service. WhatsApp's stand-in does not note that.
    pub fn arrivals(&self, service: Service) -> Option<Vec<std::time::Instant>> {
        match service {
            Service::Telegram => Some(self.rig.telegram.calls("sendMessage").iter().map(|call| call.at).collect()),
            Service::WhatsApp => None,
            Service::Discord => Some(self.discord.arrivals()),
            Service::Slack => Some(self.rig.slack.calls("chat.postMessage")),
        }
    }
}
