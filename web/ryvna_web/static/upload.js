// Uploads, one after another: begin, PUT with the ticket, complete. One that does not finish gives its room back.

import { post, put } from "./sending.js";

const dropzone = document.getElementById("dropzone");
const picker = dropzone.querySelector("input");
const list = document.getElementById("uploads");

let queue = Promise.resolve();
let unfinished = 0;
// The path of the upload that holds a reservation now.
let reserved = null;

class Upload {
  constructor(file) {
    this.file = file;
    this.row = document.getElementById("upload").content.firstElementChild.cloneNode(true);
    this.row.querySelector("bdi").textContent = file.name;
    this.row.querySelector("[name=version]").onclick = () => this.enqueue(this.taken);
    this.row.querySelector("[name=retry]").onclick = () => this.enqueue();
    this.row.querySelector("[name=cancel]").onclick = () => {
      this.attempt.abort();
      this.show("Cancelled", "[name=retry]");
    };
    list.append(this.row);
    list.hidden = false;
  }

  // Says how it stands, and shows only the controls that the selector matches.
  show(words, controls, tone = "") {
    Object.assign(this.row.querySelector("[role=status]"), { textContent: words, className: tone });
    for (const each of this.row.querySelectorAll("button, a, progress")) each.hidden = !each.matches(controls);
  }

  enqueue(target = {}) {
    const { signal } = (this.attempt = new AbortController());
    this.show("Waiting", "[name=cancel]");
    unfinished += 1;
    queue = queue.then(async () => {
      try {
        await this.send(target, signal);
      } catch ({ message }) {
        if (!signal.aborted) this.show(message, "[name=retry]", "problem");
        // If even this fails, the server frees the room after a day.
        if (reserved) await post(`${reserved}/cancel`).catch(() => {});
      }
      reserved = null;
      unfinished -= 1;
    });
  }

  async send(target, signal) {
    signal.throwIfAborted();
    const begun = await post("/files/uploads", { name: this.file.name, size: this.file.size, ...target });
    this.taken = begun.taken;
    if (!begun.taken) reserved = `/files/uploads/${begun.id}`;
    signal.throwIfAborted();
    if (begun.taken) return this.show("You have a file with this name.", "[name=version], [name=cancel]", "warning");

    this.show("Uploading", "progress, [name=cancel]");
    await put(begun, this.file, this.row.querySelector("progress"), signal);
    this.show("Saving", "progress");
    const { file_id } = await post(`${reserved}/complete`);
    this.row.querySelector("a").href = `/files/${file_id}`;
    this.show(target.file_id ? "Saved as a new version" : "Saved", "a", "good");
  }
}

dropzone.querySelector("button").onclick = () => picker.click();
picker.onchange = () => {
  for (const file of picker.files) new Upload(file).enqueue();
  picker.value = "";
};

// The whole page takes a drop: a near miss would otherwise have the browser leave it for the file.
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    dropzone.classList.toggle("accent", name === "dragover");
  });
}

document.addEventListener("drop", ({ dataTransfer }) => {
  for (const item of dataTransfer.items) {
    if (item.kind !== "file") continue;
    const upload = new Upload(item.getAsFile());
    if (item.webkitGetAsEntry()?.isDirectory) upload.show("This is a folder. Drop the files in it.", ":not(*)", "problem");
    else upload.enqueue();
  }
});

addEventListener("beforeunload", (event) => unfinished && event.preventDefault());
addEventListener("pagehide", () => reserved && navigator.sendBeacon(`${reserved}/cancel`));
