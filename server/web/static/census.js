// Keeps the index and a census's page current. It asks for a few figures, and for the page itself
// only when they say that it has changed.

const INTERVAL_MS = 2000;
const { census } = document.getElementById("progress").dataset;
let { version } = document.getElementById("progress").dataset;

async function get(path, parameters) {
  const response = await fetch(`${location.origin}${path}?${new URLSearchParams(parameters)}`);
  if (!response.ok) throw new Error(`${path} gave ${response.status}`);
  return response;
}

async function renewPage() {
  const parameters = [...new URLSearchParams(location.search), ["refresh", "1"]];
  const text = await (await get(location.pathname, parameters)).text();
  const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("live");
  const live = document.getElementById("live");
  // The reader keeps what they had opened, and their place with the keyboard.
  for (const details of live.querySelectorAll(".member details[open]")) {
    fresh.querySelector(`#${details.closest(".member").id} details`)?.setAttribute("open", "");
  }
  const focused = live.contains(document.activeElement) && document.activeElement.href;
  live.replaceWith(fresh);
  const links = focused ? [...fresh.querySelectorAll("a")] : [];
  links.find((link) => link.href === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const figures = await (await get("/activity.json", { census })).json();
  for (const element of document.querySelectorAll("[data-live]")) {
    element.textContent = figures[element.dataset.live];
  }
  // A selection would be lost.
  if (figures.version === version || !getSelection().isCollapsed) return;
  await renewPage();
  version = figures.version;
}

async function poll() {
  if (!document.hidden) {
    const isCurrent = await refresh().then(
      () => true,
      () => false,
    );
    document.getElementById("stale").hidden = isCurrent;
  }
  setTimeout(poll, INTERVAL_MS);
}

setTimeout(poll, INTERVAL_MS);
