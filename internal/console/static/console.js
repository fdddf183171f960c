// Pages work without this script. It keeps them up to date, and adds shortcuts.

const refreshInterval = 2000;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const controls = (root) => all("a, button", root);

// swap gives a region its new content, unless the operator is selecting text in
// it. The focus stays on the same control, and new rows are marked.
function swap(region, fresh) {
  const selection = getSelection();
  if (!selection.isCollapsed && region.contains(selection.anchorNode)) return;
  if (region.matches(":active") || region.served === fresh.innerHTML) return;
  region.served = fresh.innerHTML;

  const identity = (control) => [control.closest("[id]").id, control.href ?? control.formAction, control.form?.action].join();
  const focused = region.contains(document.activeElement) && identity(document.activeElement);
  for (const row of all("tr[id], li[id]", fresh)) row.classList.toggle("new", !document.getElementById(row.id));
  region.replaceChildren(...fresh.childNodes);
  if (focused) controls(region).find((control) => identity(control) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(70_000) });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return () => {
    for (const region of all("[data-live]")) {
      const fresh = page.getElementById(region.id);
      if (fresh) swap(region, fresh);
    }
  };
}

async function stayLive(button) {
  let paused = false;
  const show = (state) => (button.textContent = button.dataset.state = state);
  button.hidden = false;
  button.onclick = () => show((paused = !paused) ? "Paused" : "Live");
  for (show("Live"); ; ) {
    await new Promise((resolve) => setTimeout(resolve, refreshInterval));
    if (paused || document.hidden) continue;
    const apply = await refresh().catch(() => null);
    if (paused) continue;
    apply?.();
    show(apply ? "Live" : "Offline");
  }
}

const live = document.getElementById("live");
if (live) stayLive(live);

const back = document.getElementById("back");
if (back && history.length > 1) {
  back.hidden = false;
  back.onclick = () => history.back();
}

// Browsers offer the clipboard only on HTTPS and on localhost.
for (const button of navigator.clipboard ? all(".copy") : []) {
  button.hidden = false;
  button.onclick = async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}

// A second click must not give an order twice, and counting a replay takes time.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => all("form").forEach((form) => (form.ariaBusy = null)));

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
  } else if (event.key === "/") {
    event.preventDefault();
    document.getElementById("search").focus();
    document.getElementById("search").select();
  } else if (event.key === "j" || event.key === "k") {
    const rows = all("a.row");
    rows[Math.max(rows.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1), 0)]?.focus();
  }
});
