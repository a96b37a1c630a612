// Copy buttons, relative times and confirmations. Listeners sit on the document, so they serve parts added later too.

document.addEventListener("click", async ({ target }) => {
  const button = target.closest(".copyable button");
  if (!button) return;
  const copied = await copy(button.parentElement.querySelector("pre"));
  const label = button.querySelector("[aria-live]");
  label.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (label.textContent = "Copy"), 2000);
});

async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    return true;
  } catch {
    // Pages on plain HTTP have no navigator.clipboard.
    getSelection().selectAllChildren(element);
    return document.execCommand("copy");
  }
}

// As the server wrote them, before their times are reworded.
const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));

const UNITS = { year: 31_536_000, month: 2_592_000, day: 86_400, hour: 3600, minute: 60 };
const relative = new Intl.RelativeTimeFormat("en");
const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });

export function showTimes() {
  for (const time of document.querySelectorAll("time[datetime]")) {
    const moment = new Date(time.dateTime);
    const seconds = (moment - Date.now()) / 1000;
    const unit = Object.keys(UNITS).find((name) => Math.abs(seconds) >= UNITS[name]);
    time.textContent = unit ? relative.format(Math.round(seconds / UNITS[unit]), unit) : "just now";
    time.title = exact.format(moment);
  }
}

showTimes();
setInterval(showTimes, 30_000);

// A form that arrives with its question is not carried out: the server asks instead.
document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  const question = form.elements.confirm;
  if (!question || question.disabled) return;
  event.preventDefault();
  const dialog = document.getElementById("confirm");
  const yes = dialog.querySelector(".danger");
  dialog.querySelector("p").textContent = question.value;
  yes.textContent = submitter?.textContent.trim() || "Continue";
  yes.onclick = () => {
    question.disabled = true;
    form.requestSubmit(submitter);
    question.disabled = false;
  };
  dialog.showModal();
});

// Live parts: when the server says that something changed, the page is fetched again, and each element with
// `data-live` and an id is replaced if it differs. A hidden tab holds no stream, and catches up when shown.

let stream = null;
let refreshing = false;
let behind = false;

function inUse(part) {
  const typedIn = [...part.querySelectorAll("input, textarea")].some((field) => field.value !== field.defaultValue);
  const selection = getSelection();
  const selected = !selection.isCollapsed && selection.containsNode(part, true);
  // A click is lost if its element is replaced between the press and the release.
  const pressed = part.matches(":active");
  return typedIn || selected || pressed || document.getElementById("confirm").open || part.querySelector(":is(input, textarea, select):focus");
}

function replacePart(part, fresh) {
  const controls = () => [...part.querySelectorAll("a, button, summary")];
  const focused = controls().indexOf(document.activeElement);
  const opened = [...part.querySelectorAll("details[open][id]")].map((details) => details.id);
  served.set(part.id, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  controls()[focused]?.focus({ preventScroll: true });
}

async function refresh() {
  behind = refreshing;
  if (refreshing) return;
  refreshing = true;
  try {
    const response = await fetch(location.href, { headers: { Accept: "text/html" } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const [id, html] of served) {
      const [part, fresh] = [document.getElementById(id), page.getElementById(id)];
      if (!part || !fresh || fresh.innerHTML === html) continue;
      if (inUse(part)) behind = true;
      else replacePart(part, fresh);
    }
    showTimes();
  } catch {
    // The server is away. The stream reconnects by itself, and its first event brings us back here.
  }
  refreshing = false;
  if (behind) setTimeout(() => stream && refresh(), 1000);
}

function listenWhileVisible() {
  stream?.close();
  stream = document.hidden ? null : new EventSource("/live");
  stream?.addEventListener("changed", refresh);
  stream?.addEventListener("signed-out", () => {
    stream.close();
    location.reload();
  });
}

if (served.size && document.querySelector("[data-reloadable]")) {
  listenWhileVisible();
  document.addEventListener("visibilitychange", listenWhileVisible);
  // Leaving the page, by signing out too, must not be taken for being signed out elsewhere.
  addEventListener("beforeunload", () => {
    stream?.close();
    setTimeout(listenWhileVisible, 2000);
  });
}
