// Streamlit's uploader re-renders its list for each file, so a few thousand files block the tab. Many files, or a
// directory, are therefore uploaded as one bundle: a JSON line of [path, size] pairs, followed by the files' bytes.
// upload_bundles.py unpacks it.
window.isBundlingEnabled ??= (() => {
  const MAX_UNBUNDLED_FILES = 10;

  function createBundle(name, pathFilePairs) {
    const manifest = JSON.stringify(pathFilePairs.map(([path, file]) => [path, file.size]));
    return new File([manifest, "\n", ...pathFilePairs.map(([, file]) => file)], name);
  }

  function setInputFiles(input, files) {
    const transfer = new DataTransfer();
    for (const file of files) transfer.items.add(file);
    input.files = transfer.files;
  }

  async function readAllEntries(reader) {
    const batch = await new Promise(reader.readEntries.bind(reader));
    return batch.length ? [...batch, ...await readAllEntries(reader)] : [];
  }

  // Returns a [path, file] pair for each file under `directory` that is not hidden.
  async function listFiles(directory, prefix = "") {
    const entries = (await readAllEntries(directory.createReader())).filter(entry => !entry.name.startsWith("."));
    const pairsByEntry = entries.map(async entry => entry.isFile
      ? [[prefix + entry.name, await new Promise(entry.file.bind(entry))]]
      : listFiles(entry, `${prefix}${entry.name}/`));
    return (await Promise.all(pairsByEntry)).flat();
  }

  addEventListener("change", ({target}) => {
    const pairs = [...target.files ?? []].map(file => [file.name, file]);
    if (pairs.length > MAX_UNBUNDLED_FILES) setInputFiles(target, [createBundle(`${pairs.length}.pbo-files`, pairs)]);
  }, true);

  addEventListener("drop", async event => {
    const dropzone = event.target.closest("[data-testid=stFileUploaderDropzone]");
    const items = [...event.dataTransfer.items];
    const directories = items.map(item => item.webkitGetAsEntry()).filter(entry => entry?.isDirectory);
    if (!dropzone || (!directories.length && items.length <= MAX_UNBUNDLED_FILES)) return;
    event.preventDefault();
    event.stopPropagation();
    dropzone.dispatchEvent(new DragEvent("dragleave", {bubbles: true}));
    const files = items.filter(item => item.webkitGetAsEntry()?.isFile).map(item => item.getAsFile());
    const input = dropzone.querySelector("input");
    dropzone.ariaBusy = "true";
    try {
      const bundles = directories.map(async entry => createBundle(`${entry.name}.pbo-directory`, await listFiles(entry)));
      setInputFiles(input, [...files, ...await Promise.all(bundles)]);
    } finally {
      dropzone.ariaBusy = null;
    }
    input.dispatchEvent(new Event("change", {bubbles: true}));
  }, true);

  return true;
})();
