use super::*;

fn read(protocol: &mut Protocol, line: &Value) -> Vec<Event> {
    protocol.read(line.to_string().as_bytes())
}

#[test]
fn half_an_emoji_does_not_lose_the_line() {
    let line = br#"{"type":"stream_event","event":{"delta":{"type":"text_delta","text":"a\ud83d \\ud83d"}}}"#;
    assert_eq!(Protocol::default().read(line), [Event::Text("a\u{fffd} \\ud83d".into())]);
}

#[test]
fn extra_usage_is_no_limit_and_a_reset_time_outlasts_its_turn() {
    let limit = |is_paid_for: bool| {
        json!({ "type": "rate_limit_event",
            "rate_limit_info": { "status": "rejected", "resetsAt": 9, "isUsingOverage": is_paid_for } })
    };
    let reset_after = |protocol: &mut Protocol, cause: Option<&str>| {
        let result = json!({ "type": "result", "is_error": true, "terminal_reason": "api_error",
            "api_error_status": 429, "api_error": cause });
        match read(protocol, &result).remove(0) {
            Event::End { outcome: Err(Failure::Outage(Outage::Limit { resets_at, .. })), .. } => resets_at,
            other => panic!("{other:?}"),
        }
    };
    let mut protocol = Protocol::default();
    assert_eq!(read(&mut protocol, &limit(true)), [Event::ExtraUsage { until: Some(9000) }]);
    assert_eq!(reset_after(&mut protocol, None), None);
    assert_eq!(read(&mut protocol, &limit(false)), []);
    assert_eq!(reset_after(&mut protocol, None), Some(9000));
    assert_eq!(reset_after(&mut protocol, Some("usage_limit_reached")), Some(9000));
    assert_eq!(reset_after(&mut protocol, None), None);
}

#[test]
fn garbage_is_passed_over() {
    for line in [&b"\xff\xfe"[..], b"", b"[1]", b"{\"type\":\"new\"}", b"{\"type\":\"user\",\"message\":3}"] {
        assert_eq!(Protocol::default().read(line), []);
    }
}

#[test]
fn usage_is_reported_once_although_totals_are_cumulative() {
    let table = |output: u64| json!({ "model": { "inputTokens": 0, "outputTokens": output, "costUSD": 0 } });
    let totals = |id: &str, output| {
        json!({ "type": "control_response",
                "response": { "request_id": id, "response": { "session": { "model_usage": table(output) } } } })
    };
    let spent = |output| Event::Usage(Usage { output, cost: Some(0.0), ..Usage::default() });
    let mut protocol = Protocol::default();
    assert_eq!(read(&mut protocol, &totals("baseline-1", 1000)), []);
    assert_eq!(read(&mut protocol, &totals("meter-2", 1030)), [spent(30)]);
    let result = json!({ "type": "result", "model_usage_since_last_result": table(50), "modelUsage": table(1050) });
    let rest = Some(Usage { output: 20, cost: Some(0.0), ..Usage::default() });
    assert!(matches!(&read(&mut protocol, &result)[..], [Event::End { spent, .. }] if *spent == rest));
    assert_eq!(read(&mut protocol, &totals("meter-3", 1050)), []);
}
