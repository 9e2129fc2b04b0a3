// Times one task of a validation session. Without it, the answers simply show from the start.
const timer = document.querySelector("[role=timer]");
const [start, early, after, status] = ["start", "early", "after", "status"].map((id) =>
  document.getElementById(id),
);
let ticking;

function finish(message) {
  clearInterval(ticking);
  early.hidden = true;
  after.hidden = false;
  status.textContent = message;
  after.focus();
}

after.hidden = true;
start.hidden = false;
start.addEventListener("click", () => {
  // From the clock, not by counting ticks, which a browser may delay.
  const end = performance.now() + 1000 * timer.dataset.seconds;
  start.hidden = true;
  early.hidden = false;
  status.textContent = "Go.";
  timer.focus(); // not the button beneath: a second press must not end the task
  ticking = setInterval(() => {
    const left = Math.max(0, Math.ceil((end - performance.now()) / 1000));
    timer.textContent = `${left} s`;
    if (!left) {
      navigator.vibrate?.(400);
      finish("Time is up.");
    }
  }, 100);
});
early.addEventListener("click", () => finish("Ended early."));
