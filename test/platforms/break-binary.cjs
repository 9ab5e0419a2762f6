// Preloaded with --require. It has the system's own loader fail on each binary whose path holds
// BROKEN_BINARY: by loading a copy in which the text BROKEN_FROM is BROKEN_TO, or else an empty file.
const { mkdtempSync, readFileSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");

const { BROKEN_BINARY, BROKEN_FROM, BROKEN_TO, BROKEN_FOLDER } = process.env;
const { dlopen } = process;

process.dlopen = (module, path, ...flags) => {
  if (!path.includes(BROKEN_BINARY)) return dlopen(module, path, ...flags);
  const copy = join(mkdtempSync(join(BROKEN_FOLDER, "copy-")), "broken.node");
  const bytes = BROKEN_FROM ? readFileSync(path, "latin1").replaceAll(BROKEN_FROM, BROKEN_TO) : "";
  writeFileSync(copy, bytes, "latin1");
  return dlopen(module, copy, ...flags);
};
