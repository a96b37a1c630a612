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

let confirmed = null;

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.dataset.confirm || form === confirmed) return;
  event.preventDefault();
  const dialog = document.getElementById("confirm");
  const yes = dialog.querySelector(".danger");
  dialog.querySelector("p").textContent = form.dataset.confirm;
  yes.textContent = submitter?.textContent.trim() || "Continue";
  yes.onclick = () => {
    confirmed = form;
    form.requestSubmit(submitter);
    confirmed = null;
  };
  dialog.showModal();
});
