// Keeps a page's #live region current, keeps drafts, and sends each form once.

const parse = (/** @type {string} */ html) => new DOMParser().parseFromString(html, "text/html");
const byId = (/** @type {string} */ id) => document.getElementById(id);
const toEnd = () => window.scrollTo(0, document.documentElement.scrollHeight);
// A signed-in browser stays under this path, which sign-in.js leads it back to.
const PREFIX = new URL(".", import.meta.url).pathname.slice(0, -1);
const TITLE = document.title;
const OFFLINE = "TinyClaw cannot be reached. This page will update by itself when it is back.";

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

/** A button that is replaced under the finger takes no click, and replaced text loses its selection. */
function isInUse() {
  const selection = getSelection();
  return pressed || Boolean(selection?.toString() && byId("live")?.contains(selection.anchorNode));
}

async function refresh() {
  stale = true;
  if (refreshing || !byId("live")) return;
  refreshing = true;
  try {
    while (stale && !isInUse()) {
      stale = false;
      const answer = await fetch(location.href).catch(() => null);
      if (answer?.status === 401) location.reload();
      draw(parse((await answer?.text()) ?? "").getElementById("live"));
    }
  } finally {
    refreshing = false;
  }
}

/** @param {HTMLElement | null} fresh */
function draw(fresh) {
  const live = byId("live");
  if (isInUse()) stale = true;
  if (!live || !fresh || isInUse() || fresh.innerHTML === drawn) return;
  drawn = fresh.innerHTML;
  const controls = () => [...live.querySelectorAll("a, button, summary")];
  const focused = controls().find((control) => control === document.activeElement);
  const identity = (/** @type {Element} */ it) => [...it.closest("form")?.querySelectorAll("input") ?? [], it].map((part) => part.outerHTML).join();
  const wasFocused = focused && identity(focused);
  const follows = "follow" in live.dataset && window.scrollY + window.innerHeight > document.documentElement.scrollHeight - 80;
  live.replaceChildren(...fresh.childNodes);
  const again = controls().find((control) => identity(control) === wasFocused);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
  if (focused && !again) keepFocusNear();
  lockRequests();
  if (follows) toEnd();
}

function keepFocusNear() {
  const place = document.querySelector("[data-sends]") ?? byId("live");
  if (place?.id === "live") place.setAttribute("tabindex", "-1");
  if (place instanceof HTMLElement) place.focus({ preventScroll: true });
}

let justAnswered = false;

/** The next request may appear under the pointer, so the second half of a double click must not answer it. */
function lockRequests() {
  for (const button of document.querySelectorAll("[data-request] button")) button.toggleAttribute("disabled", justAnswered);
}

function onAnswered() {
  keepFocusNear();
  justAnswered = true;
  lockRequests();
  setTimeout(() => {
    justAnswered = false;
    lockRequests();
  }, 1000);
}

/** @type {EventSource | undefined} */
let changes;

// A hidden tab listens to nothing, so it costs nothing.
function listen() {
  changes?.close();
  if (document.hidden || !document.body.dataset.page) return;
  changes = new EventSource(`${PREFIX}/events?page=${document.body.dataset.page}`);
  changes.onmessage = (event) => {
    document.title = event.data === "0" ? TITLE : `(${event.data}) Waiting for you · ${TITLE}`;
    refresh();
  };
  changes.onopen = () => byId("problem")?.textContent === OFFLINE && complain("");
  changes.onerror = () => {
    complain(OFFLINE);
    refresh();
  };
}

/** @type {{ content: string, mark: string } | undefined} The last form that may not have arrived. */
let unconfirmed;

/** The same content gets the same mark, by which the console knows a repeat. */
function markedAddress(/** @type {HTMLFormElement} */ form, /** @type {FormData} */ fields) {
  const address = new URL(form.action);
  address.searchParams.delete("once");
  const content = JSON.stringify([address, [...fields].map(([name, it]) => [name, it instanceof File ? [it.name, it.size] : it])]);
  if (unconfirmed?.content !== content) unconfirmed = { content, mark: crypto.randomUUID() };
  address.searchParams.set("once", unconfirmed.mark);
  return address.href;
}

const draftKey = (/** @type {HTMLTextAreaElement} */ field) => `draft ${field.form?.getAttribute("action")?.replace(/[?&]once=.*/, "")}`;

function keepDraft(/** @type {HTMLTextAreaElement} */ field) {
  sessionStorage.setItem(draftKey(field), JSON.stringify({ over: field.defaultValue, text: field.value }));
}

/** A draft of a text that has changed since is dropped. */
function restoreDrafts() {
  for (const field of document.querySelectorAll("textarea")) {
    const draft = JSON.parse(sessionStorage.getItem(draftKey(field)) ?? "null");
    if ("draft" in field.dataset && draft?.over === field.defaultValue) field.value = draft.text;
  }
}

/** Messages go one after the other, in the order in which they were written. */
let sending = Promise.resolve();

/** The form is free for the next message at once. What was in it comes back unless it is safely in the queue. */
function send(/** @type {HTMLFormElement} */ form, /** @type {FormData} */ fields) {
  const field = form.querySelector("textarea");
  const upload = form.querySelector("input");
  const [text, files] = [field?.value ?? "", [...upload?.files ?? []]];
  if (field && !text.trim() && !files.length) return;
  const address = markedAddress(form, fields);
  const body = field ? fields : new URLSearchParams([...fields].map(([name, value]) => [name, String(value)]));
  const post = () => fetch(address, { method: "POST", body, redirect: "manual" });
  const mine = unconfirmed;
  if (field) unconfirmed = undefined;
  form.reset();
  if ("request" in form.dataset) onAnswered();
  sending = sending.then(async () => {
    const answer = await post().catch(post).catch(() => null);
    if (answer?.type === "opaqueredirect") {
      complain("");
      if (field) toEnd();
      setTimeout(() => unconfirmed === mine && (unconfirmed = undefined), 1000);
    } else {
      const said = parse((await answer?.text().catch(() => "")) ?? "").getElementById("problem")?.textContent;
      complain(said || "TinyClaw did not confirm that. Check that it is running, and that no file is larger than 100 MiB. It is safe to send again: it will not run twice.");
      unconfirmed = mine;
      if (field && upload) giveBack(field, text, upload, files);
    }
    if (field) keepDraft(field);
  });
}

/** @param {HTMLTextAreaElement} field @param {string} text @param {HTMLInputElement} upload @param {File[]} files */
function giveBack(field, text, upload, files) {
  field.value = field.value ? `${text}\n${field.value}` : text;
  const all = new DataTransfer();
  for (const file of [...files, ...upload.files ?? []]) all.items.add(file);
  upload.files = all.files;
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  const fields = new FormData(form, event.submitter);
  if ("stay" in form.dataset) {
    event.preventDefault();
    send(form, fields);
  } else {
    form.action = markedAddress(form, fields);
  }
});

document.addEventListener("keydown", (event) => {
  const field = event.target;
  // A phone's keyboard has no Shift+Enter, so there Enter begins a new line.
  const sends = event.key === "Enter" && !event.shiftKey && !event.isComposing && !matchMedia("(pointer: coarse)").matches;
  if (field instanceof HTMLTextAreaElement && "sends" in field.dataset && sends) {
    event.preventDefault();
    field.form?.requestSubmit();
  }
});

document.addEventListener("input", ({ target }) => target instanceof HTMLTextAreaElement && "draft" in target.dataset && keepDraft(target));
document.addEventListener("selectionchange", () => stale && refresh());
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
// What was done is said once, and not again after a reload.
const here = new URL(location.href);
here.searchParams.delete("note");
history.replaceState(null, "", here);
// Nothing changes on disk while a tool runs, but the time does.
setInterval(() => !document.hidden && document.querySelector("[data-timer]") && refresh(), 2000);
restoreDrafts();
listen();
if (byId("live")?.hasAttribute("data-follow")) toEnd();
