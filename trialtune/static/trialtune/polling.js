// What the console and the tablet share. Their polls are what keeps the motors' permit alive.

const POLL_MS = 200;
const PATIENCE_MS = 3000;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function post(url, fields = {}, patienceMs = PATIENCE_MS, credentials = "same-origin") {
  const response = await fetch(url, {
    method: "POST",
    credentials,
    body: new URLSearchParams(fields),
    redirect: "error",
    signal: AbortSignal.timeout(patienceMs),
  });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

// With real boots, a page that nobody can see has no Stop button, so it lets the permit lapse.
export async function keepPolling(root, poll, lost) {
  for (;;) {
    const pause = sleep(POLL_MS);
    if (!(document.hidden && "needsView" in root.dataset)) await poll().catch(lost);
    await pause;
  }
}

// Until the server has taken a Stop, the page must not poll: the permit then lapses as well.
export function stopper(url, report) {
  const stop = async () => {
    stop.pending += 1;
    for (;;) {
      try {
        // Without cookies, the server looks up no sign-in on its way to the motors.
        report((await post(url, {}, PATIENCE_MS, "omit")).confirmed);
        break;
      } catch {
        report(false);
        await sleep(POLL_MS);
      }
    }
    stop.pending -= 1;
  };
  stop.pending = 0;
  return stop;
}

// Stop acts as the finger lands, not as it lifts. A click without a pointer is the keyboard's.
export function onPress(button, act) {
  button.addEventListener("pointerdown", act);
  button.addEventListener("click", (event) => event.detail === 0 && act());
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Browsers offer this only over https or on this computer.
export function keepAwake() {
  const ask = () => navigator.wakeLock?.request("screen").catch(() => {});
  document.addEventListener("visibilitychange", ask);
  ask();
}
