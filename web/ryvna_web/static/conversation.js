// Marks a conversation read once its end has been in view for a moment, in the window that the person is using.

const chat = document.getElementById("chat");
let inView = null;
let timer;

function consider() {
  clearTimeout(timer);
  const form = inView;
  if (!form || document.hidden || !document.hasFocus()) return;
  const body = new URLSearchParams(new FormData(form));
  // If it fails the messages stay unread, and the next look tries again.
  timer = setTimeout(() => fetch(form.action, { method: "POST", body, redirect: "manual" }).catch(() => {}), 800);
}

const watcher = new IntersectionObserver((entries) => {
  const { isIntersecting, target } = entries.at(-1);
  inView = isIntersecting ? target : null;
  consider();
});

function watch() {
  watcher.disconnect();
  inView = null;
  const form = document.getElementById("mark-read");
  if (form) watcher.observe(form);
}

watch();
new MutationObserver(watch).observe(chat, { childList: true });
for (const change of ["focus", "blur", "visibilitychange"]) addEventListener(change, consider);
