//! Words for the kinds of message that are neither text nor a file.

use jiff::Timestamp;
use whatsapp_rust::prelude::wa;
use whatsapp_rust::prelude::wa::hydrated_template_button::HydratedButton;
use whatsapp_rust::prelude::wa::message::template_message::{Format, hydrated_four_row_template};
use whatsapp_rust::prelude::wa::message::{self as kinds, buttons_message, buttons_response_message};

/// `None` for text, for files, and for what no chat shows as a message, such as a vote or a reaction.
pub fn message(message: &wa::Message) -> Option<String> {
    macro_rules! first_of {
        ($($kind:ident => $describe:expr,)*) => { None$(.or_else(|| message.$kind.as_option().map($describe)))* };
    }
    first_of! {
        location_message => location,
        live_location_message => |it| {
            block(&place("Live location", it.degrees_latitude, it.degrees_longitude), [it.caption.clone()])
        },
        contact_message => |it| block("Contact", [it.vcard.clone()]),
        contacts_array_message => |it| block("Contact", it.contacts.iter().map(|contact| contact.vcard.clone())),
        poll_creation_message => poll,
        poll_creation_message_v2 => poll,
        poll_creation_message_v3 => poll,
        poll_creation_message_v5 => poll,
        poll_creation_message_v6 => poll,
        poll_result_snapshot_message => poll_result,
        poll_result_snapshot_message_v3 => poll_result,
        event_message => event,
        event_invite_message => |it| {
            block("Event", [it.event_title.clone(), time("Starts", it.start_time), it.caption.clone()])
        },
        scheduled_call_creation_message => |it| {
            block("Planned call", [it.title.clone(), time("Starts", it.scheduled_timestamp_ms.map(|at| at / 1000))])
        },
        group_invite_message => |it| block("Invitation to a group", [it.group_name.clone(), it.caption.clone()]),
        newsletter_admin_invite_message => |it| block(CHANNEL_INVITATION, [it.newsletter_name.clone(), it.caption.clone()]),
        newsletter_follower_invite_message_v2 => |it| {
            block(CHANNEL_INVITATION, [it.newsletter_name.clone(), it.caption.clone()])
        },
        list_message => list,
        buttons_message => buttons,
        template_message => template,
        highly_structured_message => |it| it.hydrated_hsm.as_option().map_or_else(|| block(BUSINESS, []), template),
        interactive_message => interactive,
        list_response_message => |it| block(CHOICE, [it.title.clone(), it.description.clone()]),
        buttons_response_message => |it| {
            block(CHOICE, [it.response.clone().map(|buttons_response_message::Response::SelectedDisplayText(text)| text)])
        },
        template_button_reply_message => |it| block(CHOICE, [it.selected_display_text.clone()]),
        interactive_response_message => |it| block(CHOICE, [it.body.text.clone()]),
        product_message => |it| block("Product", [it.product.title.clone(), it.product.description.clone(), it.body.clone()]),
        order_message => |it| block("Order", [it.order_title.clone(), it.message.clone()]),
        rich_response_message => |it| block("An AI's answer", it.submessages.iter().map(|part| part.message_text.clone())),
        sticker_pack_message => |it| block("Sticker pack", [it.name.clone(), it.caption.clone()]),
        invoice_message => |_| block(PAYMENT, []),
        send_payment_message => |_| block(PAYMENT, []),
        request_payment_message => |_| block(PAYMENT, []),
    }
    .or_else(|| {
        let sticker = message.sticker_message.as_option().filter(|it| it.is_lottie == Some(true))?;
        Some(block("Animated sticker", [sticker.accessibility_label.clone()]))
    })
}

const BUSINESS: &str = "Message from a business";
const CHANNEL_INVITATION: &str = "Invitation to a channel";
const CHOICE: &str = "Choice from a menu";
const PAYMENT: &str = "A message about a payment, which only the phone can show";

fn block(kind: &str, lines: impl IntoIterator<Item = Option<String>>) -> String {
    let lines = lines.into_iter().flatten().filter(|line| !line.is_empty());
    lines.fold(format!("[{kind}]"), |whole, line| whole + "\n" + &line)
}

fn item(words: Option<&String>) -> Option<String> {
    words.map(|words| format!("- {words}"))
}

fn time(label: &str, second: Option<i64>) -> Option<String> {
    Some(format!("{label}: {}", Timestamp::from_second(second.filter(|second| *second > 0)?).ok()?))
}

fn place(kind: &str, latitude: Option<f64>, longitude: Option<f64>) -> String {
    latitude
        .zip(longitude)
        .map_or_else(|| kind.to_owned(), |(latitude, longitude)| format!("{kind}: {latitude}, {longitude}"))
}

fn location(it: &kinds::LocationMessage) -> String {
    let name = [&it.name, &it.address].into_iter().flatten().cloned().collect::<Vec<_>>().join(", ");
    format!("[{}] {name}", place("Location", it.degrees_latitude, it.degrees_longitude)).trim_end().to_owned()
}

fn poll(it: &kinds::PollCreationMessage) -> String {
    let options = it.options.iter().map(|option| item(option.option_name.as_ref()));
    block("Poll", [it.name.clone()].into_iter().chain(options))
}

fn poll_result(it: &kinds::PollResultSnapshotMessage) -> String {
    let counts = it.poll_votes.iter().map(|vote| {
        item(vote.option_name.as_ref()).map(|option| format!("{option}: {}", vote.option_vote_count.unwrap_or(0)))
    });
    block("Result of a poll", [it.name.clone()].into_iter().chain(counts))
}

fn event(it: &kinds::EventMessage) -> String {
    let (starts, ends) = (time("Starts", it.start_time), time("Ends", it.end_time));
    let kind = if it.is_canceled == Some(true) { "Cancelled event" } else { "Event" };
    let place = it.location.as_option().map(location);
    block(kind, [it.name.clone(), starts, ends, place, it.description.clone(), it.join_link.clone()])
}

fn list(it: &kinds::ListMessage) -> String {
    let rows = it.sections.iter().flat_map(|section| &section.rows).map(|row| item(row.title.as_ref()));
    block(BUSINESS, [it.title.clone(), it.description.clone(), it.footer_text.clone()].into_iter().chain(rows))
}

fn buttons(it: &kinds::ButtonsMessage) -> String {
    let title = if let Some(buttons_message::Header::Text(title)) = &it.header { Some(title.clone()) } else { None };
    let labels = it.buttons.iter().map(|button| item(button.button_text.display_text.as_ref()));
    block(BUSINESS, [title, it.content_text.clone(), it.footer_text.clone()].into_iter().chain(labels))
}

fn template(it: &kinds::TemplateMessage) -> String {
    let filled = match &it.format {
        Some(Format::InteractiveMessageTemplate(inner)) => return interactive(inner),
        Some(Format::HydratedFourRowTemplate(filled)) => &**filled,
        _ => &*it.hydrated_template,
    };
    let title = match &filled.title {
        Some(hydrated_four_row_template::Title::HydratedTitleText(title)) => Some(title.clone()),
        _ => None,
    };
    let labels = filled.hydrated_buttons.iter().map(|button| {
        let (label, target) = match button.hydrated_button.as_ref()? {
            HydratedButton::QuickReplyButton(it) => return item(it.display_text.as_ref()),
            HydratedButton::UrlButton(it) => (&it.display_text, &it.url),
            HydratedButton::CallButton(it) => (&it.display_text, &it.phone_number),
        };
        Some(format!("{}: {}", item(label.as_ref())?, target.as_ref()?))
    });
    let texts = [title, filled.hydrated_content_text.clone(), filled.hydrated_footer_text.clone()];
    block(BUSINESS, texts.into_iter().chain(labels))
}

fn interactive(it: &kinds::InteractiveMessage) -> String {
    block(BUSINESS, [&it.header.title, &it.header.subtitle, &it.body.text, &it.footer.text].map(Clone::clone))
}
