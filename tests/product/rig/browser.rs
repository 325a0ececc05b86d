//! A real headless browser, driven over WebDriver, and plain HTTP for what no browser would send.
//!
//! `TEST_BROWSER` takes any of the words `firefox`, `phone` and `keyboard`. Without them, it is Chromium in a wide
//! window, with a mouse.

use std::fs::File;
use std::process::Child;

use serde_json::{Value, json};

use super::{Rig, tool, wait_for, wait_until};

const ENTER: char = '\u{e007}';
const TAB: char = '\u{e004}';
const SHIFT: char = '\u{e008}';
const DOWN: char = '\u{e015}';
const DOCUMENT_POSITION_FOLLOWING: u64 = 4;
const PHONE_WIDTH: u32 = 360;
const PHONE_HEIGHT: u32 = 640;

const CHROMIUM_OFFLINE_AND_HEADLESS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --window-size=1280,900";

/// A live page may move while the pointer is on its way, so a click that misses the control `it` is made harmless.
/// Gives whether the control asks for confirmation.
const EXPECT_CLICK: &str = "(() => {
    document.isLeft = !it.closest('form[data-stay]');
    document.expectsClick = true;
    document.addEventListener('click', function judge(event) {
        if (event.target.closest('a, button')?.textContent != it.textContent) return event.preventDefault();
        document.expectsClick = false;
        document.removeEventListener('click', judge, true);
    }, true);
    return 'confirm' in it.dataset;
})()";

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

#[derive(Clone, Copy, Default)]
struct Setup {
    is_firefox: bool,
    is_phone: bool,
    /// Every control is reached by Tab, and pressed by Enter.
    has_no_mouse: bool,
}

impl Setup {
    fn of(words: &str) -> Self {
        let mut setup = Self::default();
        for word in words.split([' ', ',']) {
            match word {
                "firefox" => setup.is_firefox = true,
                "phone" => setup.is_phone = true,
                "keyboard" => setup.has_no_mouse = true,
                "chromium" | "" => {}
                _ => panic!("TEST_BROWSER takes chromium, firefox, phone and keyboard, but not {word}"),
            }
        }
        setup
    }

    fn chromium(self, rig: &Rig) -> Value {
        let mut arguments: Vec<_> = CHROMIUM_OFFLINE_AND_HEADLESS.split(' ').map(str::to_owned).collect();
        arguments.push(format!("--user-data-dir={}/chromium", rig.root.display()));
        arguments.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let mut options = json!({ "args": arguments });
        if self.is_phone {
            options["mobileEmulation"] = json!({ "deviceMetrics": { "width": PHONE_WIDTH, "height": PHONE_HEIGHT } });
        }
        json!({ "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "ALL" } })
    }

    fn firefox(self) -> Value {
        const FINGER: u8 = 1;
        const MOUSE: u8 = 6;
        // geckodriver turns updates and telemetry off. Without names, nothing else can leave the machine either.
        let preferences = json!({
            "network.dns.disabled": true,
            "network.trr.mode": 5,
            "network.proxy.type": 0,
            "network.captive-portal-service.enabled": false,
            "network.connectivity-service.enabled": false,
            "ui.primaryPointerCapabilities": if self.is_phone { FINGER } else { MOUSE },
        });
        json!({ "moz:firefoxOptions": { "args": ["--headless", "--width=1280", "--height=900"], "prefs": preferences } })
    }
}

pub struct Browser {
    driver: Child,
    session: String,
    origin: String,
    setup: Setup,
}

impl Rig {
    pub fn console(&self) -> Console {
        let link = self.ok(&["console", "--url"]);
        let (origin, key) = link.split_once("/login?key=").unwrap();
        Console { origin: origin.into(), key: key.into() }
    }

    /// Signed in by the link that `console --url` prints.
    pub fn browser(&self) -> Browser {
        self.browser_with("")
    }

    /// With these words of `TEST_BROWSER` in any case.
    pub fn browser_with(&self, words: &str) -> Browser {
        let setup = Setup::of(&format!("{words} {}", std::env::var("TEST_BROWSER").unwrap_or_default()));
        let ((driver, port), Console { origin, key }) = (self.start_driver(setup), self.console());
        let mut browser = Browser { driver, session: format!("http://127.0.0.1:{port}/session"), origin, setup };
        let mut wanted = if setup.is_firefox { setup.firefox() } else { setup.chromium(self) };
        wanted["unhandledPromptBehavior"] = "ignore".into();
        let session = browser.call("", json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        if setup.is_firefox && setup.is_phone {
            // Its window cannot be as narrow as that.
            let size = format!("{{ maxWidth: '{PHONE_WIDTH}px', maxHeight: '{PHONE_HEIGHT}px' }}");
            browser.eval_in_firefox_itself(&format!("void Object.assign(gBrowser.tabbox.style, {size})"));
        }
        browser.open(&format!("/login?key={key}"));
        browser
    }

    /// Gives its port too.
    fn start_driver(&self, setup: Setup) -> (Child, u16) {
        let (mut driver, before_port) = if setup.is_firefox {
            let mut driver =
                self.command(which::which("geckodriver").unwrap_or_else(|_| tool("geckodriver/bin/geckodriver")));
            driver.args(["--allow-system-access", "--profile-root"]).arg(&self.root);
            (driver, "Listening on 127.0.0.1:")
        } else {
            (self.command(which::which("chromedriver").expect("scripts/test.sh installs it")), "successfully on port ")
        };
        let log = File::create(self.root.join("driver.log")).unwrap();
        let driver = driver.arg("--port=0").stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let port = || self.read("driver.log").split_once(before_port)?.1.split_once(['.', '\n'])?.0.parse().ok();
        (driver, wait_for("the driver's port", port))
    }
}

impl Browser {
    pub fn call(&self, path: &str, body: Value) -> Result<Value, String> {
        let headers = [("content-type", "application/json")];
        let answer = http("POST", &format!("{}{path}", self.session), &headers, &body.to_string());
        let value = serde_json::from_str::<Value>(&answer.body).unwrap()["value"].take();
        if answer.status == 200 { Ok(value) } else { Err(answer.body) }
    }

    pub fn open(&self, path: &str) {
        self.visit(&format!("{}{path}", self.origin));
    }

    pub fn visit(&self, address: &str) {
        self.call("/url", json!({ "url": address })).unwrap();
    }

    /// Null while one page gives way to the next.
    pub fn eval(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).unwrap_or_default()
    }

    fn eval_in_firefox_itself(&self, expression: &str) -> Value {
        self.call("/moz/context", json!({ "context": "chrome" })).unwrap();
        let value = self.eval(expression);
        self.call("/moz/context", json!({ "context": "content" })).unwrap();
        value
    }

    /// Waits for this text, and gives that of the whole page, which must not scroll sideways.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        let page = wait_for(&format!("{text:?} on the page"), || Some(self.text()).filter(|page| page.contains(text)));
        let too_wide = "document.readyState == 'complete' && document.documentElement.scrollWidth > document.documentElement.clientWidth";
        assert_ne!(self.eval(too_wide), true, "the page with {text:?} scrolls sideways");
        page
    }

    /// Empty until the page has loaded.
    pub fn text(&self) -> String {
        self.eval("document.readyState == 'complete' && document.body.innerText")
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// With `it` as the first element on that path, once the page has loaded.
    fn eval_on(&self, xpath: &str, expression: &str) -> Value {
        let first = format!("document.evaluate({}, document, null, 9).singleNodeValue", json!(xpath));
        self.eval(&format!("(it => it && document.readyState == 'complete' ? {expression} : null)({first})"))
    }

    /// `None` if the element is not there yet, or has just been redrawn.
    fn try_on(&self, xpath: &str, action: &str, body: Value) -> Option<Value> {
        // A bar that stays in place may lie over it.
        self.eval_on(xpath, "!it.scrollIntoView({ block: 'center' })").as_bool()?;
        let found = self.call("/element", json!({ "using": "xpath", "value": xpath })).ok()?;
        self.call(&format!("/element/{}/{action}", found.as_object()?.values().next()?.as_str()?), body).ok()
    }

    /// Aims at a place, as a person does. A running turn redraws its buttons, and the driver refuses an element that is gone.
    fn click_where_it_is(&self, xpath: &str) {
        let area = self.eval_on(xpath, "(it.scrollIntoView({ block: 'center' }), it.getClientRects()[0]?.toJSON())");
        let middle = |start: &str, length: &str| Some((area[start].as_f64()? + area[length].as_f64()? / 2.0) as i64);
        let Some((x, y)) = middle("x", "width").zip(middle("y", "height")) else { return };
        let actions = json!([
            { "type": "pointerMove", "x": x, "y": y, "duration": 0 },
            { "type": "pointerDown", "button": 0 },
            { "type": "pointerUp", "button": 0 },
        ]);
        let _ = self.call("/actions", json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] }));
    }

    /// Holds these keys down together.
    fn press(&self, keys: &[char]) {
        let each = |kind| keys.iter().map(move |key| json!({ "type": kind, "value": key }));
        let actions: Vec<_> = each("keyDown").chain(each("keyUp")).collect();
        self.call("/actions", json!({ "actions": [{ "type": "key", "id": "keys", "actions": actions }] })).unwrap();
    }

    /// Whether the focus is on that element. If not, it is moved one control nearer.
    fn tab_towards(&self, xpath: &str) -> bool {
        let place = self.eval_on(xpath, "document.activeElement.compareDocumentPosition(it.closest('select') ?? it)");
        match place.as_u64() {
            Some(0) => return true,
            Some(place) if place & DOCUMENT_POSITION_FOLLOWING > 0 => self.press(&[TAB]),
            Some(_) => self.press(&[SHIFT, TAB]),
            None => {}
        }
        false
    }

    /// Waits for the next page, if the control leads to one, and agrees if it asks first.
    #[track_caller]
    pub fn click(&self, label: &str) {
        let xpath = format!("//*[self::a or self::button][normalize-space()='{label}'][not(@disabled)]");
        let asks = wait_for(&xpath, || self.eval_on(&xpath, EXPECT_CLICK).as_bool());
        wait_until(&format!("a click on {label}"), || {
            if !self.setup.has_no_mouse {
                self.click_where_it_is(&xpath);
            } else if self.tab_towards(&xpath) {
                self.press(&[ENTER]);
            }
            self.eval("document.expectsClick") != true
        });
        if asks {
            wait_for("the question", || self.call("/alert/accept", json!({})).ok());
        }
        wait_until("the next page", || self.eval("!document.isLeft && document.readyState == 'complete'") == true);
    }

    #[track_caller]
    pub fn select(&self, label: &str) {
        let xpath = format!("//option[normalize-space()='{label}']");
        wait_until(label, || {
            if !self.setup.has_no_mouse {
                self.try_on(&xpath, "click", json!({}));
            } else if self.tab_towards(&xpath) {
                self.press(&[DOWN]);
            }
            self.eval_on(&xpath, "it.selected") == true
        });
    }

    /// At the end of what is there. Also attaches a file, by its path.
    #[track_caller]
    pub fn type_in(&self, field: &str, text: &str) {
        let xpath = format!("//*[@name='{field}']");
        if self.setup.has_no_mouse {
            wait_until(&format!("Tab to reach {field}"), || self.tab_towards(&xpath));
            self.eval_on(&xpath, "it.type == 'file' || it.setSelectionRange(it.value.length, it.value.length)");
        }
        wait_for(&xpath, || self.try_on(&xpath, "value", json!({ "text": text })));
    }

    /// Sends a message in the chat.
    #[track_caller]
    pub fn say(&self, text: &str) {
        if self.setup.is_phone {
            self.type_in("text", text);
            self.click("Send");
        } else {
            self.type_in("text", &format!("{text}{ENTER}"));
        }
    }

    /// The controls that a screen reader has no name for, or that Tab passes by.
    pub fn unusable_controls(&self) -> Value {
        self.eval(
            "[...document.querySelectorAll('a, button, input:not([type=hidden]), select, textarea, summary, progress')]
                .filter(it => !it.disabled && it.checkVisibility())
                .filter(it => !(it.ariaLabel || it.labels?.length || (it.matches('a, button, summary') && it.textContent.trim()))
                    || (it.tabIndex < 0 && !it.matches('progress')))
                .map(it => it.outerHTML)",
        )
    }

    /// Script errors, and what the content security policy has had to block.
    pub fn complaints(&self) -> Vec<String> {
        if self.setup.is_firefox {
            let log = self.eval_in_firefox_itself("Services.console.getMessageArray().map(it => it.message)");
            let is_ours = |line: &String| line.contains("JavaScript Error") && line.contains(&self.origin);
            return log.as_array().unwrap().iter().map(Value::to_string).filter(is_ours).collect();
        }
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
