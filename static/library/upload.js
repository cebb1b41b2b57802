// Sends dropped or chosen files at once, with progress. Without scripts the form posts as any other.
for (const form of document.querySelectorAll("form[data-upload]")) {
  const input = form.querySelector("input[type=file]");
  const progress = form.querySelector("progress");
  const status = form.querySelector("[role=status]");
  const cancel = form.querySelector("[data-cancel]");
  const megabytes = (bytes) => `${(bytes / 2 ** 20).toLocaleString("en", { maximumFractionDigits: 1 })} MiB`;
  let request;

  function show(text, failed = false) {
    status.textContent = text;
    status.classList.toggle("text-danger-emphasis", failed);
    progress.hidden = cancel.hidden = !request;
  }

  function stop(text) {
    request = null;
    input.value = "";
    show(text, true);
  }

  function send(files) {
    if (request || !files.length) return;
    const total = files.reduce((sum, file) => sum + file.size, 0);
    const { maxBytes, maxFiles } = form.dataset;
    if (total > maxBytes) return stop(`${megabytes(total)} is more than the limit of ${megabytes(maxBytes)} at a time.`);
    if (files.length > maxFiles) return stop(`${files.length} files are more than the limit of ${maxFiles} at a time.`);
    const body = new FormData(form);
    body.delete(input.name);
    for (const file of files) body.append(input.name, file, file.name);
    request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.upload.onprogress = (event) => {
      progress.value = event.loaded / event.total;
      show(event.loaded < event.total ? `Sent ${megabytes(event.loaded)} of ${megabytes(event.total)}` : "Storing");
    };
    request.onload = () => {
      const { next, message } = request.response ?? {};
      if (next) location.assign(next);
      else stop(message ?? `The upload was refused (${request.status} ${request.statusText}). Reload the page and try again.`);
    };
    request.onerror = () => stop("The upload did not get through. Check the connection and try again.");
    request.onabort = () => stop("The upload was cancelled.");
    request.open("POST", form.action);
    request.setRequestHeader("Accept", "application/json");
    request.send(body);
    show("Sending");
  }

  async function filesIn(entry) {
    if (entry.isFile) return [await new Promise((done, fail) => entry.file(done, fail))];
    const [reader, found] = [entry.createReader(), []];
    // A folder is listed a part at a time.
    for (let part; (part = await new Promise((done, fail) => reader.readEntries(done, fail))).length; ) {
      for (const child of part) if (!child.name.startsWith(".")) found.push(...(await filesIn(child)));
    }
    return found;
  }

  input.addEventListener("change", () => send([...input.files]));
  cancel.addEventListener("click", () => request?.abort());
  // The whole page takes the drop, since a near miss would make the browser open the file instead.
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    form.classList.add("dragging");
  });
  document.addEventListener("dragleave", (event) => event.relatedTarget || form.classList.remove("dragging"));
  document.addEventListener("drop", async (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    form.classList.remove("dragging");
    const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const found = dropped.map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? filesIn(entry) : [item.getAsFile()];
    });
    send((await Promise.all(found)).flat());
  });
}
