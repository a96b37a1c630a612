// Sends the file to import. From then on the server has it, and the page's live part tells how it goes.

import { post, put } from "./sending.js";

const form = document.getElementById("import");
const [button, progress, problem] = ["button", "progress", "[role=alert]"].map((each) => form.querySelector(each));

form.onsubmit = async (event) => {
  event.preventDefault();
  const fields = new FormData(form);
  const file = fields.get("file");
  button.disabled = problem.hidden = true;
  Object.assign(progress, { hidden: false, value: 0 });
  try {
    const begun = await post(form.action, { name: file.name, size: file.size, dry_run: fields.get("dry_run") });
    await put(begun, file, progress, new AbortController().signal);
  } catch ({ message }) {
    Object.assign(problem, { textContent: message, hidden: false });
  }
  button.disabled = false;
  progress.hidden = true;
};

addEventListener("beforeunload", (event) => button.disabled && event.preventDefault());
