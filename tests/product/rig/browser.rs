//! A real headless Chromium, driven over WebDriver, and plain HTTP for what no browser would send.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::{Rig, wait_for};

const OFFLINE_AND_HEADLESS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --window-size=1280,900";

pub struct Answer {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub body: String,
}

pub fn http(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Answer {
    let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
    let request =
        headers.iter().fold(ureq::http::Request::builder(), |request, (name, value)| request.header(*name, *value));
    let agent = config.build().new_agent();
    let request = request.method(method).uri(url);
    let answer =
        if method == "POST" { agent.run(request.body(body).unwrap()) } else { agent.run(request.body(()).unwrap()) };
    let (head, mut body) = answer.unwrap().into_parts();
    let body = body.with_config().limit(u64::MAX).lossy_utf8(true).read_to_string().unwrap();
    Answer { status: head.status.as_u16(), headers: head.headers, body }
}

/// The console, as a script uses it.
pub struct Console {
    pub origin: String,
    pub key: String,
}

impl Console {
    pub fn get(&self, path: &str) -> Answer {
        http("GET", &format!("{}{path}", self.origin), &[("authorization", &format!("Bearer {}", self.key))], "")
    }
}

pub struct Browser {
    driver: Child,
    session: String,
    origin: String,
}

impl Rig {
    pub fn console(&self) -> Console {
        let link = self.ok(&["console", "--url"]);
        let (origin, key) = link.split_once("/login?key=").unwrap();
        Console { origin: origin.into(), key: key.into() }
    }

    /// Signed in by the link that `console --url` prints.
    pub fn browser(&self) -> Browser {
        let program = which::which("chromedriver").expect("scripts/test.sh installs chromedriver");
        let mut driver =
            self.command(program).arg("--port=0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port =
            lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()));
        let Console { origin, key } = self.console();
        let mut browser = Browser { driver, session: format!("http://127.0.0.1:{}/session", port.unwrap()), origin };
        let mut arguments: Vec<_> = OFFLINE_AND_HEADLESS.split(' ').map(str::to_owned).collect();
        arguments.push(format!("--user-data-dir={}/chromium", self.root.display()));
        arguments.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let wanted = json!({ "goog:chromeOptions": { "args": arguments }, "goog:loggingPrefs": { "browser": "ALL" } });
        let session = browser.call("", json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.open(&format!("/login?key={key}"));
        browser
    }
}

impl Browser {
    pub fn call(&self, path: &str, body: Value) -> Result<Value, String> {
        let answer = http("POST", &format!("{}{path}", self.session), &[], &body.to_string());
        let value = serde_json::from_str::<Value>(&answer.body).unwrap()["value"].take();
        if answer.status == 200 { Ok(value) } else { Err(answer.body) }
    }

    pub fn open(&self, path: &str) {
        self.call("/url", json!({ "url": format!("{}{path}", self.origin) })).unwrap();
    }

    pub fn eval(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).unwrap_or_default()
    }

    /// Waits for this text, and gives that of the whole page.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        wait_for(&format!("{text:?} on the page"), || Some(self.text()).filter(|page| page.contains(text)))
    }

    pub fn text(&self) -> String {
        self.eval("document.body.innerText").as_str().unwrap_or_default().to_owned()
    }

    /// Tries again if the element is not there yet, or has just been redrawn.
    #[track_caller]
    fn on(&self, xpath: &str, action: &str, body: &Value) {
        wait_for(xpath, || {
            let found = self.call("/element", json!({ "using": "xpath", "value": xpath })).ok()?;
            self.call(&format!("/element/{}/{action}", found.as_object()?.values().next()?.as_str()?), body.clone())
                .ok()
        });
    }

    #[track_caller]
    pub fn click(&self, label: &str) {
        self.on(
            &format!("//*[self::a or self::button or self::option][normalize-space()='{label}'][not(@disabled)]"),
            "click",
            &json!({}),
        );
    }

    /// Also attaches a file, by its path. `\u{e007}` is Enter.
    #[track_caller]
    pub fn type_in(&self, field: &str, text: &str) {
        self.on(&format!("//*[@name='{field}']"), "value", &json!({ "text": text }));
    }

    /// Script errors, and what the content security policy has had to block.
    pub fn complaints(&self) -> Vec<String> {
        let log = self.call("/se/log", json!({ "type": "browser" })).unwrap();
        let errors = log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network");
        errors.map(|entry| entry["message"].to_string()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.text());
        }
        http("DELETE", &self.session, &[], "");
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}
