use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const LINES: [&str; 7] = [
    r#"{"type":"result","is_error":§,"result":§,"api_error_status":§,"user_message_uuids":§,"model_usage_since_last_result":{"m":{"inputTokens":§,"outputTokens":§,"costUSD":§}}}"#,
    r#"{"type":"stream_event","event":{"type":"message_start","message":{"usage":{"input_tokens":§,"cache_read_input_tokens":§}}}}"#,
    r#"{"type":"control_request","request_id":§,"request":{"subtype":"hook_callback","input":{"tool_name":"Glob","cwd":§,"tool_input":{"path":§,"pattern":§}}}}"#,
    r#"{"type":"control_request","request_id":"q","request":{"subtype":"can_use_tool","tool_name":"AskUserQuestion","input":{"questions":§}}}"#,
    r#"{"type":"control_response","response":{"request_id":"context-1","response":{"totalTokens":§,"maxTokens":§}}}"#,
    r#"{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":§}}"#,
    r#"{"type":"system","subtype":"api_retry","attempt":§,"error_status":§,"error":§}"#,
];
const VALUES: [&str; 13] = [
    "null",
    "true",
    "0",
    "-1",
    "429",
    "1e308",
    "18446744073709551615",
    r#""""#,
    r#""../*""#,
    r#""\ud83é""#,
    "[[]]",
    "{}",
    "\"\\",
];

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_stream_yields_a_figure_that_the_history_would_refuse(
        stream in prop::collection::vec((prop::sample::select(&LINES[..]), prop::collection::vec(prop::sample::select(&VALUES[..]), 8)), 0..6),
    ) {
        let mut protocol = Protocol::default();
        for (line, values) in stream {
            let line = values.iter().fold(line.to_owned(), |line, value| line.replacen('§', value, 1));
            for event in protocol.read(line.as_bytes()).into_iter().map(Event::within_reason) {
                let figure = match event {
                    Event::Usage(usage) | Event::End { spent: Some(usage), .. } => usage.tokens(),
                    Event::Context { used, size } => used.max(size.unwrap_or(0)),
                    _ => 0,
                };
                prop_assert!(i64::try_from(figure).is_ok());
            }
            protocol.obey(Order::Verdict(RequestId("q".into()), Verdict::Answers(vec!["a".into()])));
        }
    }
}
