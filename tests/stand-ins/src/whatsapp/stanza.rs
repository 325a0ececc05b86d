//! Reading and building the nodes that WhatsApp's protocol is made of.

use std::time::{SystemTime, UNIX_EPOCH};

use whatsapp_rust::NodeBuilder;
use whatsapp_rust::anyhow::{Context, Result, bail};
use whatsapp_rust::wacore_binary::{Node, NodeContent};

pub const SERVER: &str = "s.whatsapp.net";

pub fn node(tag: &'static str) -> NodeBuilder {
    NodeBuilder::new(tag)
}

pub fn parent(tag: &'static str, children: impl IntoIterator<Item = Node>) -> Node {
    node(tag).children(children).build()
}

pub fn leaf(tag: &'static str, bytes: impl Into<Vec<u8>>) -> Node {
    node(tag).bytes(bytes).build()
}

/// The attribute's value, or the empty string.
pub fn attr(node: &Node, name: &str) -> String {
    node.attrs.get(name).map(ToString::to_string).unwrap_or_default()
}

pub fn children(node: &Node) -> &[Node] {
    node.children().unwrap_or_default()
}

/// The children of the node at `path`, if there is one.
pub fn children_at<'a>(node: &'a Node, path: &[&str]) -> &'a [Node] {
    node.get_optional_child_by_tag(path).map(children).unwrap_or_default()
}

pub fn content(node: &Node) -> Result<&[u8]> {
    match &node.content {
        Some(NodeContent::Bytes(bytes)) => Ok(bytes),
        Some(NodeContent::String(text)) => Ok(text.as_bytes()),
        _ => bail!("<{}> holds no bytes", node.tag),
    }
}

pub fn bytes_of<'a>(node: &'a Node, child: &str) -> Result<&'a [u8]> {
    content(node.get_optional_child(child).with_context(|| format!("<{}> has no <{child}>", node.tag))?)
}

/// Key ids are big-endian, and three or four bytes long.
pub fn number_of(node: &Node, child: &str) -> Result<u32> {
    Ok(bytes_of(node, child)?.iter().fold(0, |number, &byte| (number << 8) | u32::from(byte)))
}

/// The JID without its device.
pub fn bare(jid: &str) -> String {
    match jid.split_once('@') {
        Some((_, server)) => format!("{}@{server}", user(jid)),
        None => jid.to_owned(),
    }
}

pub fn user(jid: &str) -> &str {
    jid.split([':', '@']).next().unwrap_or(jid)
}

pub fn is_lid(jid: &str) -> bool {
    jid.ends_with("@lid")
}

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("a clock past 1970").as_secs()
}
