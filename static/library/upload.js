// Sends dropped or chosen files at once, with progress. Without scripts the form posts as any other.
import { renewTokens } from "../site/connection.js";

const form = document.querySelector("form[data-upload]");
const inputs = form.querySelectorAll("input[type=file]");
const progress = form.querySelector("progress");
const status = form.querySelector("[role=status]");
const cancel = form.querySelector("[data-cancel]");
const megabytes = (bytes) => `${(bytes / 2 ** 20).toLocaleString("en", { maximumFractionDigits: 1 })} MiB`;
const folderOf = (path) => path.split("/").filter(Boolean).slice(0, -1).join("/");
let request;

function show(text, failed = false) {
  status.textContent = text;
  status.classList.toggle("text-danger-emphasis", failed);
  progress.hidden = cancel.hidden = !request;
}

function stop(text) {
  request = null;
  for (const input of inputs) input.value = "";
  show(text, true);
}

function finish() {
  const { next, error } = request.response ?? {};
  if (next) location.assign(next);
  else stop(error?.message ?? "The upload was refused; you may have been signed out. Reload the page and try again.");
}

// Each is a file and the folder that it lay in, which keeps one case's files apart from the next one's.
function send(found) {
  if (request) return;
  const placed = found.filter(({ file, folder }) => !folder || !/(^|\/)\./.test(`${folder}/${file.name}`));
  const total = placed.reduce((sum, { file }) => sum + file.size, 0);
  // The form's field called "dataset" hides its own property of that name.
  const [maxBytes, maxFiles] = ["data-max-bytes", "data-max-files"].map((name) => Number(form.getAttribute(name)));
  if (!placed.length) return stop("There are no files in it.");
  if (total > maxBytes) return stop(`${megabytes(total)} is more than the limit of ${megabytes(maxBytes)} at a time.`);
  if (placed.length > maxFiles) return stop(`${placed.length} files are more than the limit of ${maxFiles} at a time.`);
  renewTokens();
  const body = new FormData(form);
  body.delete("files");
  for (const { file, folder } of placed) {
    body.append("files", file, file.name);
    body.append("folders", folder);
  }
  request = Object.assign(new XMLHttpRequest(), { responseType: "json", onload: finish });
  request.upload.onprogress = (event) => {
    progress.value = event.loaded / event.total;
    show(`Sent ${megabytes(event.loaded)} of ${megabytes(event.total)}`);
  };
  request.upload.onload = () => {
    show("Reading");
    // The server has it all by now, and would keep it.
    cancel.hidden = true;
  };
  request.onerror = () => stop("The upload did not get through. Check the connection and try again.");
  request.onabort = () => stop("The upload was cancelled.");
  request.open("POST", form.action);
  request.setRequestHeader("Accept", "application/json");
  request.send(body);
  show("Sending");
  form.scrollIntoView({ block: "nearest" });
}

async function filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((done, fail) => entry.file(done, fail));
    return [{ file, folder: folderOf(entry.fullPath) }];
  }
  const [reader, found] = [entry.createReader(), []];
  // A folder is listed a part at a time.
  for (let part; (part = await new Promise((done, fail) => reader.readEntries(done, fail))).length; ) {
    for (const child of part) found.push(...(await filesIn(child)));
  }
  return found;
}

for (const input of inputs) {
  const chosen = () => [...input.files].map((file) => ({ file, folder: folderOf(file.webkitRelativePath) }));
  input.addEventListener("change", () => input.files.length && send(chosen()));
}
// The next page draws figures. A browser that has compiled their library meanwhile starts it five times as fast.
const prepare = () => window.oscCharts?.plotly();
for (const input of inputs) input.addEventListener("click", prepare);
cancel.addEventListener("click", () => request?.abort());
// The whole page takes the drop, since a near miss would make the browser open the file instead.
document.addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  form.classList.add("dragging");
  prepare();
});
document.addEventListener("dragleave", (event) => event.relatedTarget || form.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  form.classList.remove("dragging");
  const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const found = dropped.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesIn(entry) : [{ file: item.getAsFile(), folder: "" }];
  });
  Promise.all(found).then(
    (lists) => send(lists.flat()),
    () => stop("The folder could not be read."),
  );
});
