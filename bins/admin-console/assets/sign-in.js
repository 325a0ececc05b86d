// Takes a browser that is signed in from a plain address to its own. Only this origin can read where that is.

const prefix = localStorage.getItem("prefix");
const path = location.pathname === "/login" ? "/" : location.pathname.replace(/^\/s\/\w+/, "") + location.search;
if (prefix && !location.pathname.startsWith(prefix)) location.replace(prefix + path);
