//! `/delete` leaves nothing of a conversation on the disk.

use serde_json::json;

use crate::rig::*;

#[test]
fn no_export_sent_file_or_transcript_outlives_its_conversation() {
    for agent in [Agent::Claude, Agent::OpenCode, Agent::Codex] {
        let rig = Rig::with_agents(agent, "").started();
        let report = rig.write(rig.workspace().join("report.txt"), "apricot");
        rig.model.on("apricot", [agent.own_tool("send_file", json!({ "path": report })), Step::say("Sent.")]);
        rig.send("apricot");
        std::fs::remove_file(report).unwrap();
        rig.send("/export");
        assert_eq!(rig.workspace().join("files").read_dir().unwrap().count(), 2);
        let traces = || {
            let found = rig.command("grep").args(["-rlI", "apricot", "."]).output().unwrap();
            String::from_utf8(found.stdout).unwrap()
        };
        let sessions = || {
            let database = rusqlite::Connection::open(rig.root.join(".local/share/opencode/opencode.db")).ok()?;
            database.query_row("SELECT count(*) FROM session", [], |row| row.get::<_, u32>(0)).ok()
        };
        assert_eq!(sessions(), (agent == Agent::OpenCode).then_some(1));
        rig.send("/delete 1");
        wait_until(&format!("the end of {agent:?}'s {}", traces()), || {
            traces().is_empty() && sessions() == (agent == Agent::OpenCode).then_some(0)
        });
    }
}
