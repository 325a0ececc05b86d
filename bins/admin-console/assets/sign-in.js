// Takes a browser that is signed in to its own address. Only this origin can read where that is.

const path = location.pathname === "/login" ? "/" : location.pathname.replace(/^\/s\/\w+/, "") + location.search;
// A link that was clicked on another site has come without the cookie, which a request from this page has.
for (const prefix of [location.pathname.match(/^\/s\/\w+/)?.[0], localStorage.getItem("prefix")]) {
  if (prefix && (await fetch(`${prefix}/icon.svg`)).ok) {
    location.replace(prefix + path);
    break;
  }
}
