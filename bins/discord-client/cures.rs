//! What `tinyclaw status` says when something is wrong, and what to do about it.

pub const BAD_TOKEN: &str = "Discord does not accept the token. Press Reset Token on the Bot page of your application at \
                             https://discord.com/developers/applications, and put the new one into `discord.token`.";
pub const MISSING_INTENT: &str = "Discord refuses the Message Content intent. Switch it on or off on the Bot page of your \
                                  application, and run `tinyclaw restart`.";
pub const RIVAL: &str = "Another program uses this bot, so you may be answered twice. Stop that program or reset the \
                         bot's token, then run `tinyclaw restart`.";
pub const ENDPOINT: &str = "This application has an Interactions Endpoint URL, so buttons and slash commands go to another \
                            program. Clear it under General Information, and run `tinyclaw restart`.";
pub const CHECK_NETWORK: &str = "Check the network, `discord.api_url` and `discord.proxy`.";
