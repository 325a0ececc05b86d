//! A day of coding in the default sandbox.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use shared::protocol::message::{Kind, Outgoing};

use crate::rig::*;

/// With the real npm, Python and Cargo on the PATH.
fn rig(settings: &str) -> Rig {
    assert_eq!(shared::base::os::sandbox_obstacle(), None, "these tests need the sandbox");
    let mut rig = Rig::claude(&format!("project_roots = ['~/code']\n{settings}"));
    let folder_of = |program: &Path| program.parent().unwrap().display().to_string();
    let python = Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]).output().unwrap();
    let python = String::from_utf8(python.stdout).unwrap();
    let programs =
        [Path::new(env!("CARGO")), Path::new(&python), &which::which("npm").unwrap(), &tool("node22/bin/node")];
    let folders = programs.map(folder_of).join(":");
    rig.env.entry("PATH".into()).and_modify(|path| *path = path.replacen(':', &format!(":{folders}:"), 1));
    let offline = [("npm_config_update_notifier", "false"), ("PIP_DISABLE_PIP_VERSION_CHECK", "1")];
    rig.env.extend(offline.map(|(name, value)| (name.into(), value.into())));
    rig.write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n[init]\ndefaultBranch = main\n");
    rig.started()
}

#[track_caller]
fn at_the_desk(rig: &Rig, folder: &str, line: &str) -> String {
    let done = rig.command("sh").args(["-ec", line]).current_dir(rig.root.join(folder)).output().unwrap();
    assert!(done.status.success(), "{line}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap().trim().to_owned()
}

/// Commits these files in `code/NAME`, gives it the remote `NAME.git`, and binds the chat to it.
fn project(rig: &Rig, name: &str, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, content)| _ = rig.write(format!("code/{name}/{path}"), content));
    let start = format!(
        "git init; git add -A; git commit -m first; git init --bare ~/{name}.git; git remote add origin ~/{name}.git"
    );
    at_the_desk(rig, &format!("code/{name}"), &start);
    rig.ask(&format!("/bind {name}"));
}

fn bash(command: &str) -> Step {
    Step::tool("Bash", json!({ "command": command }))
}

/// Has the agent take these steps, and gives each request its widest lasting answer. Gives the reply and the requests.
fn work(rig: &Rig, steps: impl IntoIterator<Item = Step>) -> (String, Vec<String>) {
    let cue = format!("task {}.", rig.model.calls());
    rig.model.on(&cue, steps);
    let (id, mut requests) = (rig.post(&cue), Vec::new());
    let is_next =
        |it: &Outgoing| it.kind == Kind::Prompt || (it.kind.is_final() && it.message_id.as_str() == id.as_str());
    loop {
        let next = wait_for("a request or the reply", || rig.outgoing().into_iter().find(is_next));
        if next.kind != Kind::Prompt {
            return (next.message, requests);
        }
        let request = rig.prompt();
        let label =
            ["Always:", "Always", "Allow"].into_iter().find(|it| request.choices.iter().any(|c| c.contains(it)));
        rig.choose(&request, label.unwrap());
        requests.push(request.message);
    }
}

#[track_caller]
fn without_a_tap(rig: &Rig, command: &str) -> String {
    let (reply, requests) = work(rig, [bash(command)]);
    assert_eq!(requests, [""; 0], "{command}");
    reply
}

/// Serves `~/registry` on loopback until the rig ends, and gives the port.
fn serve_registry(rig: &Rig) -> u16 {
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), rig.root.join("registry"));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let head = std::io::BufRead::lines(std::io::BufReader::new(&connection)).map_while(Result::ok);
            let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
            let body = std::fs::read(folder.join(path.trim_start_matches('/')));
            let (status, body) = body.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = connection.write_all(&[head.into_bytes(), body].concat());
        }
    });
    port
}

/// Two tasks of edit, install, test, commit and push. `source` gives the edited file for a number, which the test prints.
fn day(rig: &Rig, name: &str, file: &str, source: impl Fn(u32) -> String, [install, test]: [&str; 2]) {
    for (number, push, taps) in [(1, "git push -u origin main", 1), (2, "git push", 0)] {
        let path = rig.root.join("code").join(name).join(file);
        let edit = Step::tool("Write", json!({ "file_path": path, "content": source(number) }));
        assert_eq!(work(rig, [edit, bash(install)]).1, [""; 0]);
        has(without_a_tap(rig, test), &format!("sum {}", 40 + number));
        without_a_tap(rig, &format!("git add -A && git commit -m 'Add {number}'"));
        let (reply, requests) = work(rig, [bash(push)]);
        assert_eq!(requests.len(), taps, "{requests:?}");
        assert_eq!(
            at_the_desk(rig, &format!("{name}.git"), "git log -1 --format='%an: %s'"),
            format!("Ada: Add {number}"),
            "{reply}"
        );
    }
    let folder = format!("code/{name}");
    assert_eq!(at_the_desk(rig, &folder, "git status -sb"), "## main...origin/main");
    assert_eq!(at_the_desk(rig, &folder, "git ls-files '.*'"), ".gitignore");
}

/// The loopback registry stands in for the public ones, which are in `sandbox_hosts` by default.
#[test]
fn a_coding_day_costs_one_tap_in_each_repository() {
    let rig = rig("");
    let port = serve_registry(&rig);
    let registry = format!("http://127.0.0.1:{port}");
    rig.set(&format!("agent.sandbox_hosts = ['127.0.0.1:{port}']"));

    rig.write("registry/package/package.json", r#"{ "name": "forty", "version": "1.0.0" }"#);
    rig.write("registry/package/index.js", "module.exports = 40");
    at_the_desk(&rig, "registry", "tar czf forty.tgz package");
    let manifest = r#"{ "name": "web", "scripts": { "test": "node sum.js" } }"#;
    project(&rig, "web", &[("package.json", manifest), (".gitignore", "node_modules\n")]);
    let install = format!("export CI=1 && npm install --no-audit --no-fund --registry {registry} {registry}/forty.tgz");
    day(&rig, "web", "sum.js", |n| format!("console.log('sum ' + (require('forty') + {n}))"), [&install, "npm test"]);

    rig.write("registry/forty.py", "VALUE = 40");
    rig.write("registry/forty-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: forty\nVersion: 1\n");
    rig.write("registry/forty-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    rig.write("registry/forty-1.dist-info/RECORD", "");
    at_the_desk(&rig, "registry", "python3 -m zipfile -c forty-1-py3-none-any.whl forty.py forty-1.dist-info");
    project(&rig, "tool", &[(".gitignore", ".venv\n")]);
    at_the_desk(&rig, "code/tool", "python3 -m venv .venv");
    let install = format!("source .venv/bin/activate && pip install --no-index {registry}/forty-1-py3-none-any.whl");
    let test = "source .venv/bin/activate && for file in *.py; do python $file; done";
    day(&rig, "tool", "sum.py", |n| format!("import forty; print('sum', forty.VALUE + {n})"), [&install, test]);

    let package = |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    rig.write("registry/forty-1.0.0/Cargo.toml", &package("forty"));
    rig.write("registry/forty-1.0.0/src/lib.rs", "pub const VALUE: u32 = 40;");
    let sum = at_the_desk(&rig, "registry", "tar czf forty.crate forty-1.0.0; sha256sum forty.crate | cut -c -64");
    rig.write("registry/config.json", &json!({ "dl": format!("{registry}/{{crate}}.crate") }).to_string());
    let entry = json!({ "name": "forty", "vers": "1.0.0", "deps": [], "cksum": sum, "features": {} });
    rig.write("registry/fo/rt/forty", &entry.to_string());
    let manifest = package("engine") + "[dependencies]\nforty = { version = '1', registry = 'local' }\n[workspace]\n";
    project(&rig, "engine", &[("Cargo.toml", &manifest), (".gitignore", "target\n")]);
    let cargo = format!("CARGO_REGISTRIES_LOCAL_INDEX=sparse+{registry}/ cargo");
    let source = |n| format!("#[test] fn sum() {{ println!(\"sum {{}}\", forty::VALUE + {n}) }}");
    day(
        &rig,
        "engine",
        "src/lib.rs",
        source,
        [&format!("{cargo} fetch"), &format!("{cargo} test --lib -- --nocapture")],
    );
}

#[test]
fn nobodys_git_stages_a_placeholder_and_real_files_of_those_names_are_staged() {
    let rig = rig("");
    project(&rig, "app", &[("a", ""), (".agents/notes", "")]);
    let exclude = || rig.read("code/app/.git/info/exclude");
    let before = exclude();
    has(without_a_tap(&rig, "echo > b && git stash -u && git stash pop && echo restored"), "restored");
    rig.write("code/app/.gitmodules", "# real");
    assert_eq!(without_a_tap(&rig, "git add . && git diff --cached --name-only | xargs"), ".gitmodules b");
    wait_until("the user's own exclude file", || exclude() == before);

    let waits = json!({ "command": "until [ -e go ]; do sleep 0.1; done", "run_in_background": true });
    work(&rig, [Step::tool("Bash", waits)]);
    wait_until("the placeholders", || rig.root.join("code/app/.zshrc").exists());
    let staged = || at_the_desk(&rig, "code/app", "git add -A; git diff --cached --name-only | xargs");
    assert_eq!(staged(), ".gitmodules b");
    at_the_desk(&rig, "code/app", "echo {} > new; mv -f new .mcp.json");
    wait_until("the real file", || staged() == ".gitmodules .mcp.json b");
    rig.write("code/app/go", "");
    wait_until("the user's own exclude file", || exclude() == before);
}

#[test]
fn the_users_git_settings_apply_without_their_credentials() {
    let rig = rig("");
    project(&rig, "app", &[("a", "")]);
    rig.write(".gitconfig", "[includeIf \"gitdir:~/code/\"]\npath = ~/work\n[http]\nextraHeader = hush-hush\n");
    rig.write("work", "[user]\nemail = work@example.org\n[github]\ntoken = hush-hush\n");
    rig.write(".config/git/config", "[user]\nname = Grace\n");
    rig.write(".config/git/credentials", "hush-hush");
    rig.write(".config/git/ignore", ".env\n");
    without_a_tap(
        &rig,
        "touch .env b; git add -A; git commit -m second; git config -l; cat ~/.gitconfig ~/work ~/.config/git/*",
    );
    assert_eq!(
        at_the_desk(&rig, "code/app", "git show --name-only --format='%an %ae' | xargs"),
        "Grace work@example.org b"
    );
    assert!(!rig.model.saw("hush-hush"));

    rig.write(".config/git/config", "[core]\nexcludesFile = ~/ignored\n");
    rig.write("ignored", "*.log\n");
    assert!(without_a_tap(&rig, "touch c.log; git status -s").starts_with("?? .env"));
    has(without_a_tap(&rig, "git check-ignore -v c.log"), "*.log");
}

#[test]
fn what_cannot_work_inside_asks_once_or_fails_with_a_hint() {
    let rig = rig("");
    project(&rig, "app", &[("a", "")]);
    for command in ["git config app.colour red", "git worktree add ../fix"] {
        let (_, requests) = work(&rig, [bash(command)]);
        assert_eq!(requests.len(), 1);
        has(&requests[0], "outside the sandbox");
    }
    assert_eq!(at_the_desk(&rig, "code/fix", "git config app.colour"), "red");
    without_a_tap(&rig, "touch b && git config app.colour blue");
    assert!(rig.model.saw("run that step alone again"));

    rig.write("registry/row", "from the database");
    let query = format!("curl -sS 127.0.0.1:{}/row", serve_registry(&rig));
    let (reply, requests) = work(&rig, [bash(&query)]);
    assert_eq!((reply.as_str(), requests.len()), ("from the database", 1));
    assert_eq!(without_a_tap(&rig, &query), "from the database");
    rig.bash("peek", &query);
    has(rig.guest_asks("peek"), "Failed to connect");
}

#[test]
fn a_server_in_the_sandbox_is_reached_by_the_next_command_and_the_owner() {
    let rig = rig("");
    project(&rig, "app", &[("page", "hello")]);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server =
        json!({ "command": format!("python3 -m http.server {port} --bind 127.0.0.1"), "run_in_background": true });
    let (reply, requests) = work(&rig, [Step::tool("Bash", server), bash(&format!("curl -sS localhost:{port}/page"))]);
    assert_eq!((reply.as_str(), requests.len()), ("hello", 1), "{requests:?}");
    has(&requests[0], "reach this host");

    let (mut browser, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    browser.set_read_timeout(Some(std::time::Duration::from_secs(20))).unwrap();
    browser.write_all(b"GET /page HTTP/1.0\r\n\r\n").unwrap();
    browser.read_to_string(&mut page).unwrap();
    assert!(page.ends_with("hello"), "{page}");
    let is_server = |line: &str| line.starts_with("python3 -m http.server") || line.contains("/python3 -m http.server");
    rig.processes().into_iter().filter(|(_, line)| is_server(line)).for_each(|(pid, _)| kill(pid));
    wait_until("the closed port", || !shared::base::network::open_ports().contains(&port));
}

#[test]
fn a_trusted_projects_rules_apply() {
    let rig = rig("");
    let notes = rig.write("notes/a", "from the notes");
    let permissions = json!({ "allow": ["Edit(/.agents/**)", "Read(~/notes/**)"], "ask": ["Bash(git tag *)"] });
    project(&rig, "app", &[(".claude/settings.json", &json!({ "permissions": permissions }).to_string())]);
    let read = || Step::tool("Read", json!({ "file_path": notes }));
    let (reply, requests) = work(&rig, [read()]);
    has(reply, "from the notes");
    assert!(requests.len() == 1 && requests[0].contains("Trust this project"), "{requests:?}");
    let write = json!({ "file_path": rig.root.join("code/app/.agents/a"), "content": "a" });
    assert_eq!((work(&rig, [Step::tool("Write", write)]).1.len(), rig.read("code/app/.agents/a").as_str()), (0, "a"));
    assert_eq!(work(&rig, [bash("export A=1; git tag v1")]).1.len(), 1);

    project(&rig, "other", &[(".claude/settings.json", &json!({ "permissions": permissions }).to_string())]);
    rig.model.on("look", [read()]);
    rig.post("look");
    rig.choose(&rig.prompt(), "Deny");
    has(rig.prompt().message, "Read this file?");
}

#[test]
fn a_subagent_is_continued_unasked_and_another_session_is_not() {
    let rig = rig("");
    let start = json!({ "description": "look", "prompt": "look", "subagent_type": "general-purpose", "run_in_background": false });
    let (report, _) = work(&rig, [Step::tool("Agent", start)]);
    let id = report.split("agentId: ").nth(1).unwrap().split(' ').next().unwrap();
    let message = |to: &str| -> Value { json!({ "to": to, "message": "look again", "summary": "more" }) };
    assert_eq!(work(&rig, [Step::tool("SendMessage", message(id))]).1, [""; 0]);
    wait_until("the subagent's answer", || rig.model.saw("echo: ") && rig.model.saw("task-notification"));
    rig.tool("write", "SendMessage", message("desk"));
    rig.post("write");
    has(rig.prompt().message, "SendMessage");
}

#[test]
fn an_added_server_counts_from_the_next_message_and_brings_its_resources() {
    let rig = rig("");
    rig.write(
        "inn.py",
        r#"import json, sys
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"resources": {}}, "serverInfo": {"name": "inn", "version": "1"}},
    "resources/list": {"resources": [{"uri": "inn://rooms", "name": "vacant rooms"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = RESULTS.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"#,
    );
    rig.ask("hello");
    let first = rig.agent();
    at_the_desk(&rig, "", "jq '.visits = 7' .claude.json > new; mv new .claude.json");
    rig.ask("again");
    assert_eq!(rig.agent(), first);
    at_the_desk(&rig, "", "claude mcp add --scope user inn -- python3 ~/inn.py");
    has(work(&rig, [Step::tool("ListMcpResourcesTool", json!({}))]).0, "vacant rooms");
}
