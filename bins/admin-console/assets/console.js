// Keeps a page's #live region current, and sends the chat's forms without leaving the page.

const parse = (/** @type {string} */ html) => new DOMParser().parseFromString(html, "text/html");
const byId = (/** @type {string} */ id) => document.getElementById(id);
const toEnd = () => window.scrollTo(0, document.documentElement.scrollHeight);
// A signed-in browser stays under this path, which sign-in.js leads it back to.
const PREFIX = new URL(".", import.meta.url).pathname.slice(0, -1);
const OFFLINE = "TinyClaw does not answer. This page goes on by itself when it does.";

/** @param {string} words Empty for none. */
function complain(words) {
  const banner = byId("problem");
  if (!banner) return;
  banner.textContent = words;
  banner.hidden = !words;
}

let drawn = byId("live")?.innerHTML;
let refreshing = false;
let stale = false;
let pressed = false;

async function refresh() {
  stale = true;
  // A button that is replaced under the finger takes no click.
  if (refreshing || pressed) return;
  refreshing = true;
  try {
    while (stale && !pressed) {
      stale = false;
      draw(parse(await (await fetch(location.href)).text()).getElementById("live"));
    }
  } finally {
    refreshing = false;
  }
}

/** @param {HTMLElement | null} fresh */
function draw(fresh) {
  const live = byId("live");
  if (pressed) stale = true;
  if (!live || !fresh || pressed || fresh.innerHTML === drawn) return;
  drawn = fresh.innerHTML;
  const controls = () => [...live.querySelectorAll("a, button")];
  const focused = controls().find((control) => control === document.activeElement);
  const identity = (/** @type {Element} */ it) => [...it.closest("form")?.querySelectorAll("input") ?? [], it].map((part) => part.outerHTML).join();
  const wasFocused = focused && identity(focused);
  const follows = "follow" in live.dataset && window.scrollY + window.innerHeight > document.documentElement.scrollHeight - 80;
  live.replaceChildren(...fresh.childNodes);
  const again = controls().find((control) => identity(control) === wasFocused);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
  if (follows) toEnd();
}

/** @type {EventSource | undefined} */
let changes;

// A hidden tab listens to nothing, so it costs nothing.
function listen() {
  changes?.close();
  if (document.hidden || !byId("live")) return;
  changes = new EventSource(`${PREFIX}/events?page=${document.body.dataset.page}`);
  changes.onmessage = refresh;
  changes.onopen = () => byId("problem")?.textContent === OFFLINE && complain("");
  changes.onerror = () => complain(OFFLINE);
}

/** What was typed stays in the form unless the message is safely in the queue. */
async function send(/** @type {HTMLFormElement} */ form, /** @type {HTMLElement | null} */ button) {
  const fields = new FormData(form, button);
  const plain = () => new URLSearchParams([...fields].map(([name, value]) => [name, String(value)]));
  const body = form.enctype === "multipart/form-data" ? fields : plain();
  const focused = document.activeElement;
  form.inert = true;
  const answer = await fetch(form.action, { method: "POST", body, redirect: "manual" }).catch(() => null);
  form.inert = false;
  if (focused instanceof HTMLElement) focused.focus();
  if (answer?.type === "opaqueredirect") {
    complain("");
    form.reset();
    toEnd();
  } else {
    const said = answer && parse(await answer.text()).getElementById("problem")?.textContent;
    complain(said || "That was not sent. Check that TinyClaw runs, and that the files are within 100 MiB.");
  }
}

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) {
    event.preventDefault();
  } else if (event.target instanceof HTMLFormElement && "stay" in event.target.dataset) {
    event.preventDefault();
    send(event.target, event.submitter);
  }
});

document.addEventListener("keydown", (event) => {
  const field = event.target;
  if (field instanceof HTMLTextAreaElement && "sends" in field.dataset && event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    field.form?.requestSubmit();
  }
});

document.addEventListener("pointerdown", (event) => (pressed = event.button === 0));
for (const release of ["pointerup", "pointercancel"]) {
  document.addEventListener(release, () => setTimeout(() => {
    pressed = false;
    if (stale) refresh();
  }));
}
document.addEventListener("visibilitychange", listen);
window.addEventListener("beforeunload", () => changes && (changes.onerror = null));
if (PREFIX) localStorage.setItem("prefix", PREFIX);
listen();
if (byId("live")?.hasAttribute("data-follow")) toEnd();
