// Warns before the idle time-out, counts typing as activity, and clears the screen afterwards.
// The server keeps the time: another tab, or a running session's console, may have renewed it.
(() => {
  const { url, signIn, csrf } = document.currentScript.dataset;
  const WARN_SECONDS = 120, MINUTE = 60_000;
  let timer = setTimeout(ask, 2 * MINUTE), toldAt = Date.now(), warning;

  async function ask(method = "GET") {
    let seconds;
    try {
      const response = await fetch(url, { method, redirect: "manual", headers: { "X-CSRFToken": token() } });
      seconds = response.type === "opaqueredirect" ? 0 : (await response.json()).seconds;
    } catch {
      seconds = WARN_SECONDS + 30; // no answer says nothing about the session: ask again soon
    }
    clearTimeout(timer);
    if (seconds <= 0) {
      location.assign(`${signIn}?next=${encodeURIComponent(location.pathname + location.search)}`);
      return;
    }
    warn(seconds <= WARN_SECONDS);
    const wait = seconds > WARN_SECONDS ? seconds - WARN_SECONDS : seconds;
    timer = setTimeout(ask, Math.min(1000 * (wait + 1), 5 * MINUTE));
  }

  // Signing in again in another tab replaces the token that this page came with.
  const token = () => document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? csrf;

  function warn(soon) {
    warning?.remove();
    warning = null;
    if (!soon) return;
    warning = Object.assign(document.createElement("p"), { className: "notice warning", role: "alert" });
    const stay = Object.assign(document.createElement("button"), { textContent: "Stay signed in" });
    stay.addEventListener("click", () => ask("POST"));
    warning.append("You will be signed out within two minutes. ", stay);
    Object.assign(warning.style, { position: "sticky", top: 0, zIndex: 1 });
    document.querySelector("main").prepend(warning);
  }

  document.addEventListener("input", () => {
    if (Date.now() - toldAt < MINUTE) return;
    toldAt = Date.now();
    ask("POST");
  });
})();
