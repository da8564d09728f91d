// Keeps the figures on the index current.

const INTERVAL_MS = 2000;
const activity = document.getElementById("activity");

async function refresh() {
  if (!document.hidden) {
    try {
      const figures = await (await fetch("/activity.json")).json();
      for (const element of activity.querySelectorAll("[data-live]")) {
        element.textContent = figures[element.dataset.live];
      }
      activity.classList.remove("stale");
    } catch {
      activity.classList.add("stale");
    }
  }
  setTimeout(refresh, INTERVAL_MS);
}

setTimeout(refresh, INTERVAL_MS);
