// Sending a file: a POST that gives a ticket, and a PUT with it.

const UNREACHABLE = "The upload broke off. Check the connection, and that the file is still there.";

// The data of an answer. When the server asks for a pause, as it will with hundreds of files, it gets one.
async function patiently(send) {
  const { ok, data, error } = await send();
  if (ok) return data;
  if (error.code !== "RATE_LIMITED") throw new Error(error.message);
  await new Promise((resume) => setTimeout(resume, error.retry_after_seconds * 1000));
  return patiently(send);
}

export function post(path, fields = {}) {
  return patiently(async () => {
    const response = await fetch(path, { method: "POST", body: new URLSearchParams(fields) }).catch(() => null);
    if (response?.redirected) throw new Error("You are signed out. Sign in, then try again.");
    const answer = await response?.json().catch(() => null);
    if (!answer) throw new Error(UNREACHABLE);
    return answer;
  });
}

// Not `fetch`, which tells nothing of an upload's progress.
export function put({ path, headers }, file, progress, signal) {
  return patiently(() => new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open("PUT", path);
    request.responseType = "json";
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / (total || 1));
    request.onloadend = () => (request.response ? resolve(request.response) : reject(new Error(UNREACHABLE)));
    signal.onabort = () => request.abort();
    request.send(file);
  }));
}
